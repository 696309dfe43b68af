#include "harness/train/Trainer.h"

#include "harness/data/Text.h"
#include "harness/train/Progress.h"
#include "harness/train/Report.h"
#include "harness/train/StopSignal.h"
#include "runtime/Machine.h"
#include "runtime/NanFinder.h"
#include "runtime/cpu/Peak.h"
#include "runtime/format/ArtifactFile.h"
#include "runtime/support/Clock.h"

#include <algorithm>
#include <cmath>
#include <fmt/core.h>

namespace nc {
namespace {

constexpr double SecondsBetweenSaves = 600;
constexpr double SecondsBetweenSamples = 120;

bool isFinite(const TensorView &tensor) {
  bool finite = true;
  if (tensor.type == ElementType::F32)
    for (float value : tensor.as<float>())
      finite &= std::isfinite(value);
  return finite;
}

Schedule withDefaults(Schedule schedule) {
  if (schedule.keep == 0)
    schedule.keep = DefaultKeep;
  if (schedule.evalEvery == 0)
    schedule.evalEvery = std::max<int64_t>((schedule.totalSteps + 9) / 10, 50);
  // A batch of evaluation costs a third of a step, so this takes under 1% of the run.
  if (schedule.evalBatches == 0)
    schedule.evalBatches = std::clamp<int64_t>(schedule.evalEvery / 40, 1, 64);
  return schedule;
}

Progress::Scale scaleOf(const TrainingRun &run) {
  return {.firstStep = run.state.step,
          .totalSteps = run.schedule.lastStep(),
          .tokensPerStep = static_cast<double>(run.trainStep.rows() * run.trainStep.length()),
          .flopsPerStep = workOf(run.artifact, run.trainStep.entry.body).flops,
          .peak = isForCpu(run.artifact) ? measurePeakFlops(run.state.threads) : 0};
}

class Trainer {
public:
  Trainer(const TrainingRun &run, RunFolder &folder)
      : run(run), folder(folder), schedule(withDefaults(run.schedule)), state(run.state),
        savedStep(state.step), progress(scaleOf(run)), scalars(run.trainStep) {}

  TrainingResult train() {
    try {
      // A checkpoint is older than its step's line of metrics, which may thus be missing.
      if (state.step > 0)
        record();
      while (!atEnd() && !stop.received()) {
        step();
        if (atEnd() || isDue(schedule.saveEvery, savedAt, SecondsBetweenSaves))
          save();
        record();
        // By default, samples take at most 1% of the time.
        if (!atEnd() && isDue(schedule.sampleEvery, sampledAt,
                              std::max(SecondsBetweenSamples, 100 * sampleSeconds)))
          if (std::optional<std::string> text = sample())
            progress.print(fmt::format("step {}  sample: {}", state.step, printable(*text)));
      }
      return finish();
    } catch (const ChangedFile &error) {
      save();
      throw Error(fmt::format("{}\nnote: {}; put the file back, and --resume goes on", error.what(),
                              whatIsLeft()));
    } catch (const NonFiniteError &error) {
      throw Error(fmt::format("step {}: {}\nnote: {}", state.step, error.what(), whatIsLeft()));
    }
  }

private:
  bool atEnd() const { return state.step >= schedule.lastStep(); }
  int64_t tokensPerStep() const { return run.trainStep.rows() * run.trainStep.length(); }

  /// Every so many steps, or if that is 0, by the clock.
  bool isDue(int64_t every, int64_t last, double seconds) const {
    return every > 0 ? state.step % every == 0 : secondsSince(last) >= seconds;
  }

  [[noreturn]] static void failNonFinite(const std::string &what) {
    throw NonFiniteError(what + " is not finite\nnote: run again with --resume --find-nan to "
                                "see where that began, or try a lower learning rate");
  }

  std::string whatIsLeft() const {
    std::vector<std::string> checkpoints = folder.checkpoints();
    return checkpoints.empty() ? "no checkpoint had been saved"
                               : "the last checkpoint is " + checkpoints.front();
  }

  void step() {
    int64_t start = nanoseconds();
    Batch batch = run.batches.next();
    ++state.step;
    state.loss = run.trainStep.run(batch)[0];
    if (!std::isfinite(state.loss))
      failNonFinite("the loss");
    state.scalars = scalars.read();
    double seconds = secondsSince(start);
    tokensPerSecond = std::round(100 * static_cast<double>(tokensPerStep()) / seconds) / 100;
    // Only now has the newest checkpoint shown that it gives a loss, so that older ones can go.
    if (savedStep == state.step - 1)
      folder.keepNewest(schedule.keep);
    progress.update(state.step, state.loss, seconds);
  }

  void save() {
    if (savedStep == state.step)
      return;
    state.data.position = run.batches.position();
    Checkpoint checkpoint{state, run.config, run.source, run.tokenizer.serialize()};
    checkpoint.sourceFiles = run.sourceFiles;
    const Entry &entry = run.trainStep.entry;
    for (size_t i = 0; i < entry.arguments.size(); ++i) {
      const TensorInfo &info = entry.arguments[i];
      if (info.role != Role::Parameter && info.role != Role::State)
        continue;
      TensorView value = run.trainStep.session.argument(entry, i);
      // What no step changes may hold infinities on purpose, as a frozen mask does.
      if (!isFinite(value) && findTensor(entry.results, info.name))
        failNonFinite("'" + info.name + "'");
      (info.role == Role::Parameter ? checkpoint.parameters : checkpoint.optimizer)
          .emplace_back(info.name, value);
    }
    folder.save(checkpoint);
    savedStep = state.step;
    savedAt = nanoseconds();
  }

  /// Evaluates if that is due, and logs the step.
  void record() {
    const std::vector<StepMetrics> &lines = folder.metrics();
    bool logged = !lines.empty() && lines.back().step == state.step;
    bool due =
        atEnd() || (state.step % schedule.evalEvery == 0 && !(logged && lines.back().validation));
    StepMetrics line = logged ? lines.back() : StepMetrics{state.step, state.loss, state.scalars};
    line.validation.reset();
    if (!logged && tokensPerSecond)
      line.scalars.emplace_back(SpeedMetric, *tokensPerSecond);
    if (run.loss && due)
      line.validation =
          evaluate(*run.loss, run.validation, run.tokenizer,
                   atEnd() ? UINT64_MAX : schedule.evalBatches, [&] { return stop.received(); });
    if (line.validation && !std::isfinite(line.validation->loss + line.validation->bitsPerByte))
      failNonFinite("the validation loss");
    if (line.validation || !logged)
      folder.log(line);
    if (line.validation && !atEnd()) {
      progress.print(fmt::format("step {}  {}", state.step, describe(*line.validation)));
      writeReport();
    }
  }

  /// A sample is a courtesy, so its failure does not end the run.
  std::optional<std::string> sample() {
    if (!canSample || stop.received())
      return std::nullopt;
    int64_t start = nanoseconds();
    try {
      samples[state.step] = run.sample();
    } catch (const Error &error) {
      progress.print(std::string("warning: there will be no samples: ") + error.what());
      canSample = false;
      return std::nullopt;
    }
    sampleSeconds = secondsSince(start);
    sampledAt = nanoseconds();
    return samples[state.step];
  }

  TrainingResult finish() {
    save();
    folder.keepNewest(schedule.keep);
    TrainingResult result{.sample = sample()};
    result.signal = stop.received();
    if (state.step == 0)
      return result;
    result.last = folder.metrics().back();
    writeReport();
    if (result.signal)
      progress.print(fmt::format("stopped at step {}; {}, and --resume goes on from it", state.step,
                                 whatIsLeft()));
    else
      progress.print(
          fmt::format("done in {}; {}", formatDuration(secondsSince(startedAt)), whatIsLeft()));
    return result;
  }

  void writeReport() const {
    RunReport report{run.title,
                     {{"Parameters", withCommas(parameterCount(run.trainStep.entry))},
                      {"Steps", withCommas(state.step) + " of " + withCommas(schedule.totalSteps)},
                      {"Tokens in a step", withCommas(tokensPerStep())},
                      {"Tokens of training data", withCommas(state.data.tokens)},
                      {"Rows", state.data.describeRows()},
                      {"Seed", std::to_string(state.seed)}},
                     run.config,
                     samples};
    writeFile(folder.path() + "/report.html", renderReport(report, folder.metrics()));
  }

  const TrainingRun &run;
  RunFolder &folder;
  const Schedule schedule;
  LoopState state;
  int64_t savedStep;
  StopSignal stop;
  Progress progress;
  StepScalars scalars;
  /// Of the last step, if this process has made one.
  std::optional<double> tokensPerSecond;

  bool canSample = run.sample != nullptr;
  std::map<int64_t, std::string> samples;
  double sampleSeconds = 0;
  int64_t startedAt = nanoseconds();
  int64_t savedAt = startedAt;
  int64_t sampledAt = startedAt;
};

} // namespace

TrainingResult train(const TrainingRun &run, RunFolder &folder) {
  return Trainer(run, folder).train();
}

std::string describe(const Evaluation &evaluation) {
  return fmt::format("validation loss {:.4f}  perplexity {:.2f}  bits per byte {:.4f}",
                     evaluation.loss, std::exp(evaluation.loss), evaluation.bitsPerByte);
}

} // namespace nc
