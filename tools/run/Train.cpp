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

/// Without --val, a twentieth of the data is held out, but no more than this.
constexpr uint64_t MaxHeldOut = 1 << 20;

/// Refuses what can be refused before the wait for the compiler and the tokenizer.
void checkFiles(TrainOptions &options, const RunFolder &folder) {
  if (folder.holdsRun() && !options.resume && !options.overwrite)
    throw Error(folder.path() + " already holds a run; go on with --resume, replace it with "
                                "--overwrite, or choose another --out");
  for (const auto *paths : {&options.data.paths, &options.validation})
    for (const std::string &path : *paths)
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
  if (options.tokenizer.empty()) {
    for (const std::string &path : options.data.paths)
      if (!inherited)
        inherited = tokenizerOfFile(path);
    return inherited.value_or(Tokenizer());
  }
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
  (options.validation.empty() ? request.optionalEntries : request.entries).emplace_back("loss");
  if (request.model.ends_with(".ncx") && options.sampleTokens > 0)
    request.optionalEntries.emplace_back("forward");
  return request;
}

void checkVocabulary(const TokenEntry &trainStep, const Tokenizer &tokenizer, uint64_t largestId) {
  std::optional<int64_t> vocabulary = trainStep.vocabulary();
  if (vocabulary && static_cast<int64_t>(largestId) >= *vocabulary)
    throw Error(fmt::format("the data has token id {}, but the model's vocabulary is {}; this "
                            "tokenizer needs --set vocab_size={}",
                            largestId, *vocabulary, tokenizer.size()));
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

/// The tokens to train on and those to validate on, which may be none.
std::pair<TokenRange, TokenRange> divide(const Corpus &data, const std::optional<Corpus> &given,
                                         int64_t length, bool canValidate) {
  if (given) {
    if (given->size() < 2 || given->summary().uncounted == given->size())
      throw Error("--val is too short: it has no token to predict");
    return {{&data, 0, data.size()}, {&*given, 0, given->size()}};
  }
  uint64_t held = std::min(data.size() / 20, MaxHeldOut);
  if (!canValidate || held < 2 || data.size() - held <= static_cast<uint64_t>(length))
    held = 0;
  return {{&data, 0, data.size() - held}, {&data, data.size() - held, data.size()}};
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

void announce(const TrainingRun &run, const OpenModel &model, bool heldOut) {
  fmt::print(stderr, "{}: {} parameters, {} x {} tokens a step, ready in {:.1f} s\n", run.title,
             withCommas(parameterCount(run.trainStep.entry)), run.trainStep.rows(),
             run.trainStep.length(), model.compileSeconds());
  fmt::print(stderr, "data: {} tokens to train on, {} {}\n", withCommas(run.state.dataTokens),
             withCommas(run.validation.size()),
             heldOut ? "held out from its end to validate on" : "to validate on");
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
  if (tokenizer.hasSpecials())
    checkVocabulary(trainStep, tokenizer, tokenizer.idOf(Special::Bos));
  else if (options.pack)
    throw Error("--pack needs a BOS token, which byte tokens lack; give a --tokenizer");
  session.prepare(entries);
  for (const Entry *entry : entries)
    model.applyHyperparameters(*entry);
  options.schedule.totalSteps = totalStepsOf(session, trainStep.entry, options.schedule.stopAt);
  if (resumed && resumed->state.step > options.schedule.lastStep())
    throw Error(fmt::format("{} is already past the last step, {}", resumed->checkpoint,
                            options.schedule.lastStep()));
  int64_t seed = options.seed.value_or(resumed ? resumed->state.seed : 0);
  setStartingValues(model, options, resumed, seed);

  auto threads = static_cast<int>(request.threads);
  Corpus data(options.data, tokenizer, threads);
  checkVocabulary(trainStep, tokenizer, data.summary().largestId);
  std::optional<Corpus> given;
  if (!options.validation.empty()) {
    given.emplace(TextFiles{options.validation, options.data.separator}, tokenizer, threads);
    checkVocabulary(trainStep, tokenizer, given->summary().largestId);
  }
  auto [training, validation] = divide(data, given, trainStep.length(), loss.has_value());

  // A window would cut a chat off from its question, so chats are always packed.
  LoopState state{.seed = seed,
                  .threads = threads,
                  .dataChecksum = data.summary().checksum,
                  .dataTokens = training.size(),
                  .packed = tokenizer.hasSpecials() && (options.pack || data.summary().uncounted)};
  for (const Setting &setting : request.settings)
    if (model.hyperparameters().contains(setting.key))
      state.overrides[setting.key] = setting.value;
  if (resumed) {
    compareData(*resumed, state);
    state.step = resumed->state.step;
    state.loss = resumed->state.loss;
    state.position = resumed->state.position;
  }
  BatchOptions shape{trainStep.rows(), trainStep.length(), static_cast<uint64_t>(seed)};
  if (state.packed)
    shape.bos = tokenizer.idOf(Special::Bos);
  BatchLoader batches(training, shape, state.position);

  TrainingRun run{.title = request.model,
                  .artifact = model.artifact(),
                  .config = config,
                  .trainStep = trainStep,
                  .loss = validation.size() > 0 ? &*loss : nullptr,
                  .tokenizer = tokenizer,
                  .batches = batches,
                  .validation = validation,
                  .schedule = options.schedule,
                  .state = state};
  std::optional<Preview> preview;
  std::vector<uint32_t> prompt = previewPrompt(options.prompt, tokenizer, data);
  if (options.sampleTokens > 0) {
    preview.emplace(loader, request, model);
    run.sample = [&] { return preview->sample(tokenizer, prompt, options.sampleTokens, seed); };
  }

  // Nothing in the folder has changed until here, so that a refusal costs nothing.
  announce(run, model, !given);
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
