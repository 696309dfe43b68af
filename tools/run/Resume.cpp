#include "tools/run/Resume.h"

#include "runtime/ArtifactFile.h"
#include "runtime/Json.h"

#include <fmt/core.h>

namespace nc {

std::optional<ResumePoint> findResumePoint(const RunFolder &folder) {
  std::vector<std::string> checkpoints = folder.checkpoints();
  for (const std::string &checkpoint : checkpoints) {
    try {
      LoopState state = readLoopState(checkpoint);
      if (state.step != stepOf(checkpoint))
        throw Error(fmt::format("it holds step {}", state.step));
      return ResumePoint{checkpoint, std::move(state)};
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

void compareModels(const ResumePoint &point, const Artifact &artifact, const std::string &config,
                   const std::vector<Setting> &settings) {
  std::string path = point.checkpoint + "/config.json";
  Json before = parseJson(readFile(path), path);
  Json now = parseJson(config, "the model's config");
  std::string source = modelOfCheckpoint(point.checkpoint);
  if (before == now && source != path && readFile(source) != artifact.source)
    fmt::print(stderr, "note: the model's text differs from {}, which is not used\n", source);
  const Entry &trainStep = getEntry(artifact, "train_step");
  if (!before.is_object() || !now.is_object())
    return;
  auto show = [](const Json &value) {
    return value.is_string() ? value.get<std::string>() : printJson(value);
  };
  // A key that only one of them has comes from another release, or is an optional one.
  for (const auto &[key, old] : before.items()) {
    if (!now.contains(key) || now[key] == old)
      continue;
    bool given = std::ranges::find(settings, key, &Setting::key) != settings.end();
    if (!findTensor(trainStep.arguments, key) && key != "micro_batch_size" &&
        !(given && (key == "batch_size" || key == "dtype")))
      throw Error(fmt::format("{} has {}={}, but this model has {}; resume with the run's own "
                              "model and --set options, or start a new run with --init-from",
                              point.checkpoint, key, show(old), show(now[key])));
    fmt::print(stderr, "note: {} changes from {} to {}\n", key, show(old), show(now[key]));
  }
}

void compareLoops(const ResumePoint &point, const LoopState &fresh) {
  const LoopState &old = point.state;
  if (old.seed != fresh.seed)
    throw Error(fmt::format("{} was trained with --seed {}; resume as it was, or start a new run "
                            "with --init-from",
                            point.checkpoint, old.seed));
  if (old.threads != fresh.threads)
    fmt::print(stderr, "note: the run had --threads {}; with {}, sums may round differently\n",
               old.threads, fresh.threads);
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
