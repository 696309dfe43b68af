#include "harness/commands/Resume.h"

#include "harness/commands/InitFrom.h"
#include "runtime/support/Inputs.h"
#include "runtime/support/Json.h"

#include <filesystem>
#include <fmt/core.h>

namespace nc {
namespace {

/// The changes to the checkpoint's config that `given` asks for. Throws at one that a run cannot
/// take.
std::vector<Setting> findChanges(const ResumePoint &point, const std::string &savedConfig,
                                 const ModelRequest &given, const ModelOutline &model) {
  std::map<std::string, double> values;
  for (const Setting &setting : given.settings)
    if (model.hyperparameters.contains(setting.key))
      values[setting.key] = parseNumber(setting);
  Json before = parseJson(savedConfig, point.checkpoint + "/config.json");
  Json now = parseJson(configWith(model.text.config, values), "the model's config");
  if (!before.is_object() || !now.is_object())
    return {};
  auto show = [](const Json &value) {
    return value.is_string() ? value.get<std::string>() : printJson(value);
  };
  std::vector<Setting> changes;
  // A key that only one of them has comes from another release, or is an optional one.
  for (const auto &[key, old] : before.items()) {
    bool carriesOver = point.state.overrides.contains(key) && !given.sets(key);
    if (!now.contains(key) || now[key] == old || carriesOver)
      continue;
    if (!model.hyperparameters.contains(key) && key != "micro_batch_size" &&
        !(given.sets(key) && (key == "batch_size" || key == "dtype")))
      throw Error(fmt::format("{0} has {1}={2}, but this model has {3}; give the run's own model "
                              "and --set options, or its folder in place of MODEL",
                              point.checkpoint, key, show(old), show(now[key])));
    fmt::print(stderr, "note: {} changes from {} to {}\n", key, show(old), show(now[key]));
    changes.push_back({key, show(now[key])});
  }
  return changes;
}

template <typename Visit> void forEachRememberedOption(TrainOptions &options, Visit visit) {
  visit("keep", options.schedule.keep);
  visit("save_every", options.schedule.saveEvery);
  visit("eval_every", options.schedule.evalEvery);
  visit("eval_batches", options.schedule.evalBatches);
  visit("sample_every", options.schedule.sampleEvery);
  visit("sample_tokens", options.sampleTokens);
  visit("prompt", options.prompt);
  visit("epochs", options.epochs);
}

/// What the run was told to keep is not known, so nothing that it has kept may go.
void keepWhatIsThere(const RunFolder &folder, Schedule &schedule) {
  std::vector<std::string> checkpoints = folder.checkpoints();
  if (schedule.keep > 0 || std::ssize(checkpoints) <= DefaultKeep)
    return;
  schedule.keep = std::ssize(checkpoints);
  std::ranges::for_each(checkpoints, protectInput);
  fmt::print(stderr, "note: {} has no record of its --keep, so its {} checkpoints stay\n",
             folder.path(), checkpoints.size());
}

} // namespace

std::optional<ResumePoint> findResumePoint(const RunFolder &folder) {
  std::vector<std::string> checkpoints = folder.checkpoints();
  for (const std::string &checkpoint : checkpoints) {
    try {
      std::optional<LoopState> state = readLoopState(checkpoint);
      if (!state)
        throw Error("it has no state.json");
      verifyCheckpoint(checkpoint, CheckpointUse::Resume);
      if (state->step != stepOf(checkpoint))
        throw Error(fmt::format("it holds step {}", state->step));
      return ResumePoint{checkpoint, std::move(*state)};
    } catch (const NewerCheckpoint &) {
      throw;
    } catch (const Error &error) {
      fmt::print(stderr, "warning: skipping {}, which is damaged: {}\n", checkpoint, error.what());
    }
  }
  if (!checkpoints.empty())
    throw Error("every checkpoint in " + folder.path() +
                " is damaged; --init-from can still take parameters that are whole");
  return std::nullopt;
}

ModelRequest requestToResume(const ModelLoader &loader, const ResumePoint &point,
                             ModelRequest given) {
  const std::string &checkpoint = point.checkpoint;
  if (given.length == 0)
    given.length = point.state.length;
  ModelText saved = readModelText(checkpoint);
  ModelOutline model = loader.outline(given);
  std::vector<Setting> changes = findChanges(point, saved.config, given, model);

  std::string own = modelOfCheckpoint(checkpoint);
  bool isSame = saved.source.empty() || isSameModule(saved.source, model.text.source) ||
                (loader.compiles &&
                 isSameModule(loader.outline({.model = own}).text.source, model.text.source));
  bool isEdited = isModelEdited(checkpoint);
  noteEditedModel(checkpoint);
  if (!isSame || isEdited) {
    // A config says nothing of ops, but another model file may be an edit that the user wants.
    bool isTraced = model.kind == ModelOutline::Kind::Traced;
    if (!loader.compiles || !(isTraced || isEdited))
      throw Error(fmt::format("{} differs from {}, which the run trains\nnote: go on with `ncc "
                              "train {} --resume`, or start a new run with --init-from",
                              given.model, own,
                              std::filesystem::path(checkpoint).parent_path().string()));
    if (isTraced)
      given.settings = changes;
    requestModelOf(checkpoint, given);
    fmt::print(stderr, "note: the model is {}\n", own);
  }
  for (const auto &[key, value] : point.state.overrides)
    given.settings.insert(given.settings.begin(), {key, value});
  return given;
}

void compareLoops(const ResumePoint &point, const LoopState &fresh) {
  const LoopState &old = point.state;
  if (old.seed != fresh.seed)
    throw Error(fmt::format("{} was trained with --seed {}; resume as it was, or start a new run "
                            "with --init-from",
                            point.checkpoint, old.seed));
  if (old.length != fresh.length)
    throw Error(fmt::format(
        "{} was trained {}; resume as it was, or fine-tune it in a new run", point.checkpoint,
        old.length > 0 ? fmt::format("with --length {}", old.length) : "without --length"));
  if (old.threads != fresh.threads)
    fmt::print(stderr, "note: the run had --threads {}; with {}, sums may round differently\n",
               old.threads, fresh.threads);
}

void recallOptions(const RunFolder &folder, TrainOptions &options) {
  std::optional<std::string> text = folder.readOptions();
  if (!text)
    return keepWhatIsThere(folder, options.schedule);
  std::string origin = "the options of " + folder.path();
  Json stored = parseJson(*text, origin);
  forEachRememberedOption(options, [&]<typename Value>(const char *name, Value &value) {
    if (value || !stored.contains(name))
      return;
    if constexpr (std::is_integral_v<Value>)
      value = std::max<Value>(stored[name].get<Value>(), 0);
    else
      value = stored[name].get<typename Value::value_type>();
  });
}

void rememberOptions(RunFolder &folder, TrainOptions options) {
  Json stored = Json::object();
  forEachRememberedOption(options, [&]<typename Value>(const char *name, const Value &value) {
    if (!value)
      return;
    if constexpr (std::is_integral_v<Value>)
      stored[name] = value;
    else
      stored[name] = *value;
  });
  folder.writeOptions(printJson(stored, 1) + "\n");
}

std::string configWith(const std::string &config, const std::map<std::string, double> &values) {
  Json object = parseJson(config, "the model's config");
  bool changed = false;
  for (const auto &[key, value] : values) {
    if (!object.contains(key) || object[key] == value)
      continue;
    if (object[key].is_boolean())
      object[key] = value != 0;
    else if (value == std::trunc(value) && std::abs(value) <= INT32_MAX)
      object[key] = static_cast<int64_t>(value);
    else
      object[key] = value;
    changed = true;
  }
  return changed ? printJson(object, 2) + "\n" : config;
}

} // namespace nc
