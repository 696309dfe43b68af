#include "harness/commands/Train.h"

#include "harness/commands/InitFrom.h"
#include "harness/commands/Preview.h"
#include "harness/commands/Resume.h"
#include "harness/data/Text.h"
#include "runtime/Rates.h"
#include "runtime/format/ArtifactFile.h"
#include "runtime/support/Json.h"

#include <cmath>
#include <cstring>
#include <filesystem>
#include <fmt/core.h>
#include <unistd.h>

namespace nc {
namespace {

namespace fs = std::filesystem;

constexpr int64_t DefaultSampleTokens = 200;

/// Refuses what can be refused before the wait for the compiler and the tokenizer.
void checkOptions(const TrainOptions &options, const RunFolder &folder) {
  if (options.epochs && !(*options.epochs > 0 && std::isfinite(*options.epochs)))
    throw UsageError("--epochs takes a number above 0");
  if (options.epochs && options.request.sets("total_steps"))
    throw UsageError("--epochs sets total_steps; give only one of the two");
  if (folder.holdsRun() && !options.resume && !options.overwrite)
    throw Error(folder.path() + " already holds a run; go on with --resume, replace it with "
                                "--overwrite, or choose another --out");
  for (const std::string &path : options.data.paths())
    if (access(path.c_str(), R_OK) != 0)
      throw Error("cannot read " + path + ": " + std::strerror(errno));
}

/// Finds the checkpoints that MODEL and --init-from name. Returns whether MODEL is one.
bool openCheckpoints(const ModelLoader &loader, TrainOptions &options,
                     const std::optional<ResumePoint> &resumed) {
  std::error_code ignored;
  std::string model = options.request.model;
  bool isCheckpoint = !loader.isPreset(model) && fs::is_directory(model, ignored);
  if (isCheckpoint && !options.initFrom.empty())
    throw UsageError(model + " brings its own weights; leave out --init-from");
  if (isCheckpoint && resumed && fs::equivalent(model, options.folder, ignored)) {
    requestModelOf(resumed->checkpoint, options.request);
  } else if (isCheckpoint) {
    options.initFrom = openCheckpointAsInput(model);
    requestModelOf(options.initFrom, options.request);
  } else if (!options.initFrom.empty() && !resumed) {
    options.initFrom = openCheckpointAsInput(options.initFrom);
  }
  return isCheckpoint;
}

Tokenizer chooseTokenizer(const TrainOptions &options, const std::optional<ResumePoint> &resumed) {
  const std::string &checkpoint = resumed ? resumed->checkpoint : options.initFrom;
  if (options.tokenizer.empty()) {
    std::optional<Tokenizer> ofData = options.data.tokenizer();
    return checkpoint.empty() ? ofData.value_or(Tokenizer())
                              : tokenizerOfCheckpoint(checkpoint, ofData);
  }
  Tokenizer given = loadTokenizerFor(checkpoint, options.tokenizer);
  if (!checkpoint.empty() && !isTokenizerOfCheckpoint(checkpoint, given))
    throw Error(checkpoint + " was trained with another tokenizer than " + options.tokenizer);
  return given;
}

void chooseEntries(ModelRequest &request, const TrainOptions &options, bool hasWeights) {
  request.entries = {"train_step"};
  (hasWeights ? request.optionalEntries : request.entries).emplace_back("init");
  (options.data.validation.empty() ? request.optionalEntries : request.entries)
      .emplace_back("loss");
  if (request.model.ends_with(".ncx") && options.sampleTokens != 0)
    request.optionalEntries.emplace_back("forward");
}

/// Refuses an option that the model, as it was loaded, would ignore.
void checkRequestIsMet(const ModelRequest &request, const TrainOptions &options,
                       const TokenEntry &trainStep) {
  if (request.length > 0 && request.length != trainStep.length())
    throw Error(fmt::format("{} is compiled for rows of {}; --length needs ncc, which compiles it "
                            "again",
                            request.model, trainStep.length()));
  for (const auto &[key, value] : options.request.settings)
    if (isRate(key) && !findTensor(trainStep.entry.arguments, key))
      throw Error(fmt::format("the train_step of {} takes no {}", request.model, key));
}

/// A model that masks between documents must find them by the id that the tokenizer parts them
/// with.
void checkDocumentMask(const Artifact &artifact, const Tokenizer &tokenizer) {
  Json config = parseJson(artifact.config, "the model's config");
  if (!config.is_object() || config["mask_documents"] != true || !config["vocab_size"].is_number())
    return;
  // An end of text will not do, since a chat template may end each turn with it.
  if (tokenizer.prefix().empty())
    throw Error("mask_documents needs a BOS token before each document, which this tokenizer does "
                "not add; give another --tokenizer");
  int64_t given = tokenizer.prefix().front();
  int64_t masked = config["bos_token_id"].is_number()
                       ? config["bos_token_id"].get<int64_t>()
                       : config["vocab_size"].get<int64_t>() - SpecialCount;
  if (given != masked)
    throw Error(fmt::format("the model starts a document at token {0}, but the tokenizer at {1}; "
                            "its config needs bos_token_id={1}",
                            masked, given));
}

void setStartingValues(OpenModel &model, const TrainOptions &options, ModelOutline::Kind kind,
                       const std::optional<ResumePoint> &resumed, int64_t seed) {
  Session &session = model.session();
  auto setSeed = [&](const Entry &entry) {
    if (std::optional<size_t> index = findTensor(entry.arguments, "seed"))
      session.fill(entry, *index, static_cast<double>(seed));
  };
  auto initialize = [&] {
    const Entry &init = getEntry(model.artifact(), "init");
    setSeed(init);
    model.applyHyperparameters(init);
    session.run(init);
  };
  std::array trainStep = {&getEntry(model.artifact(), "train_step")};
  setSeed(*trainStep[0]);
  if (resumed) {
    loadAllTensors(session, trainStep, Role::Parameter, resumed->checkpoint + "/model.safetensors");
    loadAllTensors(session, trainStep, Role::State, resumed->checkpoint + "/optimizer.safetensors");
  } else if (!options.initFrom.empty()) {
    loadInitialWeights(model, kind, options.initFrom, initialize);
  } else {
    initialize();
  }
}

int64_t checkedSteps(double steps) {
  if (!(steps >= 1 && steps <= INT32_MAX))
    throw Error(fmt::format("total_steps must be between 1 and {}, not {}", INT32_MAX, steps));
  return static_cast<int64_t>(steps);
}

/// The run's length. With --epochs, it sets the hyperparameter `total_steps` and adds it to the
/// request.
int64_t chooseTotalSteps(OpenModel &model, ModelRequest &request, const TrainOptions &options,
                         const TrainingData &data) {
  const Entry &entry = getEntry(model.artifact(), "train_step");
  std::optional<size_t> index = findTensor(entry.arguments, "total_steps");
  if (options.epochs) {
    int64_t steps = checkedSteps(static_cast<double>(data.stepsForEpochs(*options.epochs)));
    if (index) {
      request.settings.push_back({"total_steps", std::to_string(steps)});
      model.setHyperparameter("total_steps", static_cast<double>(steps));
      model.applyHyperparameters(entry);
    }
    return steps;
  }
  if (!index && options.schedule.stopAt == 0)
    throw Error("train_step takes no total_steps, so give the run's length with --epochs N or "
                "--stop-at N");
  if (!index)
    return options.schedule.stopAt;
  TensorView value = model.session().argument(entry, *index);
  return checkedSteps(value.bytes.empty() ? 0 : loadElement(value.type, value.bytes.data(), 0));
}

void addFineTuningSettings(const ModelLoader &loader, ModelRequest &request,
                           const std::string &checkpoint) {
  std::vector<Setting> settings = fineTuningSettings(loader, request, checkpoint);
  std::string list;
  for (const auto &[key, value] : settings)
    list += fmt::format(" {}={}", key, value);
  fmt::print(stderr, "fine-tuning {}{}{}\n", checkpoint, list.empty() ? "" : " with", list);
  request.settings.insert(request.settings.begin(), settings.begin(), settings.end());
}

void announce(const TrainingRun &run, const OpenModel &model) {
  fmt::print(stderr, "{}: {} parameters, {} x {} tokens a step, ready in {:.1f} s\n", run.title,
             withCommas(parameterCount(run.trainStep.entry)), run.trainStep.rows(),
             run.trainStep.length(), model.compileSeconds());
  if (leavesTensorCoresIdle(run.artifact))
    fmt::print(stderr,
               "note: f32 leaves this GPU's tensor cores idle; with --set dtype=bf16 a large "
               "model trains up to 15 times as fast\n");
}

} // namespace

void trainCommand(const ModelLoader &loader, TrainOptions options) {
  RunFolder folder(options.folder);
  checkOptions(options, folder);
  std::optional<ResumePoint> resumed;
  if (options.resume)
    resumed = findResumePoint(folder);
  std::string title = options.request.model;
  bool isFineTuning = openCheckpoints(loader, options, resumed) && !resumed;
  folder.checkInputs(options.overwrite);
  Tokenizer tokenizer = chooseTokenizer(options, resumed);

  ModelRequest request =
      resumed ? requestToResume(loader, *resumed, options.request) : options.request;
  if (options.resume) {
    std::optional<double> epochs = options.epochs;
    recallOptions(folder, options);
    if (request.sets("total_steps"))
      options.epochs = epochs;
  }
  ModelOutline outline;
  if (!resumed &&
      (!options.initFrom.empty() || (loader.compiles && request.model.ends_with(".mlir"))))
    outline = loader.outline(request);
  if (!resumed && !options.initFrom.empty())
    checkInitFrom(loader, outline, options.initFrom);
  if (request.length == 0 && outline.kind == ModelOutline::Kind::Module)
    request.length = outline.length;
  if (isFineTuning) {
    addFineTuningSettings(loader, request, options.initFrom);
    bool stopAtIsTheLength =
        options.schedule.stopAt > 0 && !outline.hyperparameters.contains("total_steps");
    if (!options.epochs && !request.sets("total_steps") && !stopAtIsTheLength)
      options.epochs = 1;
  }
  chooseEntries(request, options, resumed || !options.initFrom.empty());

  OpenModel model(loader, request, options.cpu);
  Session &session = model.session();
  TokenEntry trainStep(session, getEntry(model.artifact(), "train_step"), "loss");
  std::vector<const Entry *> entries = {&trainStep.entry};
  std::optional<TokenEntry> loss;
  if (const Entry *entry = findEntry(model.artifact(), "loss"))
    entries.push_back(&loss.emplace(session, *entry, "loss").entry);
  checkRequestIsMet(request, options, trainStep);
  checkDocumentMask(model.artifact(), tokenizer);
  session.prepare(entries);
  for (const Entry *entry : entries)
    model.applyHyperparameters(*entry);
  int64_t seed = options.seed.value_or(resumed ? resumed->state.seed : 0);
  setStartingValues(model, options, outline.kind, resumed, seed);

  auto threads = static_cast<int>(request.threads);
  TrainingData data(options.data, {.tokenizer = tokenizer,
                                   .trainStep = trainStep,
                                   .loss = loss ? &*loss : nullptr,
                                   .seed = static_cast<uint64_t>(seed),
                                   .threads = threads,
                                   .byEpochs = options.epochs.has_value(),
                                   .resumed = resumed ? &resumed->state.data : nullptr,
                                   .checkpoint = resumed ? resumed->checkpoint : ""});
  options.schedule.totalSteps = chooseTotalSteps(model, request, options, data);
  if (resumed && resumed->state.step > options.schedule.lastStep())
    throw Error(fmt::format("{} is already past the last step, {}", resumed->checkpoint,
                            options.schedule.lastStep()));

  LoopState state{.seed = seed, .threads = threads, .length = request.length, .data = data.state()};
  for (const Setting &setting : request.settings)
    if (model.hyperparameters().contains(setting.key))
      state.overrides[setting.key] = setting.value;
  if (resumed) {
    compareLoops(*resumed, state);
    state.step = resumed->state.step;
    state.loss = resumed->state.loss;
    state.scalars = resumed->state.scalars;
  }

  // The model was compiled before the data could say how many steps an epoch has.
  std::string source = options.epochs && state.overrides.contains("total_steps")
                           ? loader.outline(request).text.source
                           : model.artifact().source;
  const std::string &origin = resumed ? resumed->checkpoint : options.initFrom;
  TrainingRun run{.title = title,
                  .artifact = model.artifact(),
                  .config = configWith(model.artifact().config, model.hyperparameters()),
                  .source = source,
                  .sourceFiles = origin.empty() ? SourceFiles() : readSourceFiles(origin),
                  .trainStep = trainStep,
                  .loss = data.validation().size() > 0 ? &*loss : nullptr,
                  .tokenizer = tokenizer,
                  .batches = data.batches(),
                  .validation = data.validation(),
                  .schedule = options.schedule,
                  .state = state};
  std::optional<Preview> preview;
  std::vector<uint32_t> prompt = previewPrompt(options.prompt, tokenizer, data.corpus());
  int64_t sampleTokens = options.sampleTokens.value_or(DefaultSampleTokens);
  if (sampleTokens > 0) {
    preview.emplace(loader, request, model);
    run.sample = [&] { return preview->sample(tokenizer, prompt, sampleTokens, seed); };
  }

  // Nothing in the folder has changed until here, so that a refusal costs nothing.
  announce(run, model);
  data.announce();
  if (options.overwrite)
    folder.clear();
  folder.rewind(state.step);
  rememberOptions(folder, options);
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
