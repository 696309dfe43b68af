#include "harness/commands/InitFrom.h"

#include "harness/data/Text.h"
#include "harness/train/Checkpoint.h"
#include "runtime/format/ArtifactFile.h"

#include <filesystem>
#include <fmt/ranges.h>

namespace nc {
namespace {

using Kind = ModelOutline::Kind;

/// nanochat fine-tunes at this share of every rate of its pretraining.
constexpr double FineTuningShare = 0.8;

void listNames(const std::string &heading, const std::vector<std::string> &names) {
  if (!names.empty())
    fmt::print(stderr, "{}: {}\n", heading, printable(fmt::to_string(fmt::join(names, ", "))));
}

} // namespace

bool isRate(std::string_view key) {
  return key == "lr" || key.ends_with("_lr") || key.ends_with("learning_rate");
}

void requestModelOf(const std::string &checkpoint, ModelRequest &request) {
  request.model = modelOfCheckpoint(checkpoint);
  if (std::error_code ignored; !std::filesystem::exists(request.model, ignored))
    throw Error(checkpoint + " holds weights but no model; name one, and add --init-from " +
                checkpoint);
  request.isChosenByRankZero = true;
}

std::vector<Setting> fineTuningSettings(const ModelLoader &loader, const ModelRequest &request,
                                        const std::string &checkpoint) {
  // The run of a .ncx has its settings in state.json alone.
  std::map<std::string, std::string> values;
  if (std::optional<LoopState> state = readLoopState(checkpoint))
    values = state->overrides;
  std::vector<Setting> settings;
  for (auto [key, value] : loader.outline(request).hyperparameters) {
    if (key == "total_steps" || request.sets(key))
      continue;
    auto overridden = values.find(key);
    if (overridden != values.end())
      value = parseNumber({key, overridden->second});
    if (key == "warmup_steps" || key.ends_with("weight_decay"))
      settings.push_back({key, "0"});
    else if (isRate(key) && value)
      settings.push_back({key, fmt::format("{:.6g}", FineTuningShare * *value)});
    else if (overridden != values.end())
      settings.push_back({key, overridden->second});
  }
  return settings;
}

void checkInitFrom(const ModelLoader &loader, const ModelOutline &model,
                   const std::string &checkpoint) {
  ModelText saved = readModelText(checkpoint);
  // A config that was written by hand leaves keys to their defaults.
  if (saved.source.empty() && saved.config.find("\"model\"") != std::string::npos &&
      loader.compiles && model.kind != Kind::Module)
    saved = loader.outline({.model = modelOfCheckpoint(checkpoint)}).text;
  if (model.kind == Kind::Module) {
    if (std::optional<std::string> difference = findOtherArchitecture(saved, model.text))
      fmt::print(stderr, "note: {} has {}\n", checkpoint, *difference);
    return;
  }
  try {
    checkArchitecture(checkpoint, saved, model.text,
                      model.kind == Kind::Traced ? Match::Ops : Match::Config);
  } catch (const Error &error) {
    throw Error(fmt::format("{}\nnote: `ncc train {}` trains the checkpoint's own model, and "
                            "--length shortens its rows; a .mlir may take the weights that fit it",
                            error.what(), checkpoint));
  }
}

void loadInitialWeights(OpenModel &model, Kind kind, const std::string &checkpoint,
                        const std::function<void()> &initialize) {
  std::string path = checkpoint + "/model.safetensors";
  const Entry &trainStep = getEntry(model.artifact(), "train_step");
  std::array entries = {&trainStep};
  TensorMatch match = matchTensors(entries, Role::Parameter, path);
  if (!match.missing.empty() && (kind != Kind::Module || match.matched.empty()))
    throw Error(match.problem);
  if (kind != Kind::Module)
    refuseUnusedLayers(match, path);

  const Entry *init = findEntry(model.artifact(), "init");
  for (const std::string &name : match.missing)
    if (!init || !findTensor(init->results, name))
      throw Error(fmt::format("{} has no '{}' that fits, and no `init` gives it", path, name));
  if (!match.missing.empty())
    initialize();
  loadMatchingTensors(model.session(), entries, Role::Parameter, path);

  if (match.missing.empty() && match.unused.empty())
    return fmt::print(stderr, "all {} weights start from {}\n", match.matched.size(), checkpoint);
  listNames(fmt::format("{} of {} weights start from {}", match.matched.size(),
                        match.matched.size() + match.missing.size(), checkpoint),
            match.matched);
  listNames("these start from init", match.missing);
  listNames("these of the checkpoint are not used", match.unused);
}

} // namespace nc
