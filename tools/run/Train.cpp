#include "tools/run/Train.h"

#include "harness/Text.h"
#include "runtime/ArtifactFile.h"
#include "tools/run/Preview.h"
#include "tools/run/Resume.h"

#include <cstring>
#include <filesystem>
#include <fmt/core.h>
#include <unistd.h>

namespace nc {
namespace {

namespace fs = std::filesystem;

/// Refuses what can be refused before the wait for the compiler and the tokenizer.
void checkFiles(TrainOptions &options, const RunFolder &folder) {
  if (folder.holdsRun() && !options.resume && !options.overwrite)
    throw Error(folder.path() + " already holds a run; go on with --resume, replace it with "
                                "--overwrite, or choose another --out");
  for (const std::string &path : options.data.paths())
    if (access(path.c_str(), R_OK) != 0)
      throw Error("cannot read " + path + ": " + std::strerror(errno));

  std::error_code ignored;
  if (!options.initFrom.empty()) {
    options.initFrom = findCheckpoint(options.initFrom);
    if (options.overwrite && fs::equivalent(options.initFrom + "/..", folder.path(), ignored))
      throw Error("--overwrite would remove " + options.initFrom + "; choose another --out");
  }
}

Tokenizer chooseTokenizer(const TrainOptions &options, const std::optional<ResumePoint> &resumed) {
  const std::string &checkpoint = resumed ? resumed->checkpoint : options.initFrom;
  std::optional<Tokenizer> inherited;
  if (!checkpoint.empty())
    inherited = tokenizerOfCheckpoint(checkpoint);
  if (options.tokenizer.empty())
    return inherited ? *inherited : options.data.tokenizer().value_or(Tokenizer());
  Tokenizer given = Tokenizer::load(options.tokenizer);
  if (inherited && given != *inherited) {
    std::string problem =
        checkpoint + " was trained with another tokenizer than " + options.tokenizer;
    if (resumed)
      throw Error(problem);
    fmt::print(stderr, "warning: {}\n", problem);
  }
  return given;
}

ModelRequest requestFor(const TrainOptions &options, const std::optional<ResumePoint> &resumed) {
  ModelRequest request = options.request;
  if (resumed)
    for (const auto &[key, value] : resumed->state.overrides)
      request.settings.insert(request.settings.begin(), {key, value});
  request.entries = {"train_step"};
  (resumed || !options.initFrom.empty() ? request.optionalEntries : request.entries)
      .emplace_back("init");
  (options.data.validation.empty() ? request.optionalEntries : request.entries)
      .emplace_back("loss");
  if (request.model.ends_with(".ncx") && options.sampleTokens > 0)
    request.optionalEntries.emplace_back("forward");
  return request;
}

int64_t totalStepsOf(Session &session, const Entry &entry, int64_t stopAt) {
  std::optional<size_t> index = findTensor(entry.arguments, "total_steps");
  if (!index && stopAt == 0)
    throw Error("train_step takes no total_steps, so give the run's length with --stop-at N");
  if (!index)
    return stopAt;
  TensorView value = session.argument(entry, *index);
  double steps = value.bytes.empty() ? 0 : loadElement(value.type, value.bytes.data(), 0);
  if (!(steps >= 1 && steps <= INT32_MAX))
    throw Error(fmt::format("total_steps must be between 1 and {}, not {}", INT32_MAX, steps));
  return static_cast<int64_t>(steps);
}

/// A checkpoint of a deeper model has every tensor that a shallower one needs.
void warnOfUnusedTensors(const std::string &path, const Entry &entry) {
  MappedFile file(path);
  for (const auto &[name, tensor] : parseSafetensors(file.bytes(), path))
    if (!findTensor(entry.arguments, name))
      return fmt::print(stderr, "warning: {} has tensors that the model lacks, such as '{}'\n",
                        path, printable(name));
}

void setStartingValues(OpenModel &model, const TrainOptions &options,
                       const std::optional<ResumePoint> &resumed, int64_t seed) {
  Session &session = model.session();
  auto setSeed = [&](const Entry &entry) {
    if (std::optional<size_t> index = findTensor(entry.arguments, "seed"))
      session.fill(entry, *index, static_cast<double>(seed));
  };
  const Entry &trainStep = getEntry(model.artifact(), "train_step");
  setSeed(trainStep);
  if (resumed) {
    loadParameters(session, trainStep, resumed->checkpoint);
    loadOptimizer(session, trainStep, resumed->checkpoint);
  } else if (!options.initFrom.empty()) {
    loadParameters(session, trainStep, options.initFrom);
    warnOfUnusedTensors(options.initFrom + "/model.safetensors", trainStep);
  } else {
    const Entry &init = getEntry(model.artifact(), "init");
    setSeed(init);
    model.applyHyperparameters(init);
    session.run(init);
  }
}

void announce(const TrainingRun &run, const OpenModel &model) {
  fmt::print(stderr, "{}: {} parameters, {} x {} tokens a step, ready in {:.1f} s\n", run.title,
             withCommas(parameterCount(run.trainStep.entry)), run.trainStep.rows(),
             run.trainStep.length(), model.compileSeconds());
}

} // namespace

void trainCommand(const ModelLoader &loader, TrainOptions options) {
  RunFolder folder(options.folder);
  checkFiles(options, folder);
  std::optional<ResumePoint> resumed;
  if (options.resume)
    resumed = findResumePoint(folder);
  Tokenizer tokenizer = chooseTokenizer(options, resumed);

  ModelRequest request = requestFor(options, resumed);
  OpenModel model(loader, request, options.cpu);
  Session &session = model.session();
  TokenEntry trainStep(session, getEntry(model.artifact(), "train_step"), "loss");
  std::vector<const Entry *> entries = {&trainStep.entry};
  std::optional<TokenEntry> loss;
  if (const Entry *entry = findEntry(model.artifact(), "loss"))
    entries.push_back(&loss.emplace(session, *entry, "loss").entry);
  std::string config = configWith(model.artifact().config, model.hyperparameters());
  if (resumed)
    compareModels(*resumed, model.artifact(), config, options.request.settings);
  session.prepare(entries);
  for (const Entry *entry : entries)
    model.applyHyperparameters(*entry);
  int64_t seed = options.seed.value_or(resumed ? resumed->state.seed : 0);
  setStartingValues(model, options, resumed, seed);

  auto threads = static_cast<int>(request.threads);
  TrainingData data(options.data, {.tokenizer = tokenizer,
                                   .trainStep = trainStep,
                                   .loss = loss ? &*loss : nullptr,
                                   .seed = static_cast<uint64_t>(seed),
                                   .threads = threads,
                                   .resumed = resumed ? &resumed->state.data : nullptr,
                                   .checkpoint = resumed ? resumed->checkpoint : ""});
  options.schedule.totalSteps = totalStepsOf(session, trainStep.entry, options.schedule.stopAt);
  if (resumed && resumed->state.step > options.schedule.lastStep())
    throw Error(fmt::format("{} is already past the last step, {}", resumed->checkpoint,
                            options.schedule.lastStep()));

  LoopState state{.seed = seed, .threads = threads, .data = data.state()};
  for (const Setting &setting : request.settings)
    if (model.hyperparameters().contains(setting.key))
      state.overrides[setting.key] = setting.value;
  if (resumed) {
    compareLoops(*resumed, state);
    state.step = resumed->state.step;
    state.loss = resumed->state.loss;
  }

  TrainingRun run{.title = request.model,
                  .artifact = model.artifact(),
                  .config = config,
                  .trainStep = trainStep,
                  .loss = data.validation().size() > 0 ? &*loss : nullptr,
                  .tokenizer = tokenizer,
                  .batches = data.batches(),
                  .validation = data.validation(),
                  .schedule = options.schedule,
                  .state = state};
  std::optional<Preview> preview;
  std::vector<uint32_t> prompt = previewPrompt(options.prompt, tokenizer, data.corpus());
  if (options.sampleTokens > 0) {
    preview.emplace(loader, request, model);
    run.sample = [&] { return preview->sample(tokenizer, prompt, options.sampleTokens, seed); };
  }

  // Nothing in the folder has changed until here, so that a refusal costs nothing.
  announce(run, model);
  data.announce();
  if (options.overwrite)
    folder.clear();
  folder.rewind(state.step);
  if (resumed)
    fmt::print(stderr, "resuming from {}\n", resumed->checkpoint);
  else if (options.resume)
    fmt::print(stderr, "{} has no checkpoint yet; starting from step 0\n", folder.path());

  TrainingResult result = train(run, folder);
  if (result.signal)
    throw ExitStatus{128 + result.signal};
  fmt::print("step {}  loss {:.4f}{}\n", result.last.step, result.last.loss,
             result.last.validation ? "  " + describe(*result.last.validation) : "");
  if (result.sample)
    fmt::print("\n{}\n", printable(*result.sample));
}

} // namespace nc
