#include "harness/commands/OpenModel.h"

#include "runtime/format/ArtifactFile.h"
#include "runtime/support/Error.h"

#include <charconv>
#include <cmath>
#include <set>

namespace nc {
namespace {

std::set<std::string> hyperparameterNames(const Artifact &artifact) {
  std::set<std::string> names;
  for (const Entry &entry : artifact.entries)
    for (const auto &[name, value] : hyperparametersOf(entry))
      names.insert(name);
  return names;
}

} // namespace

double parseNumber(const Setting &setting) {
  if (setting.value == "true" || setting.value == "false")
    return setting.value == "true";
  double value = 0;
  const char *end = setting.value.data() + setting.value.size();
  auto [rest, problem] = std::from_chars(setting.value.data(), end, value);
  if (problem != std::errc() || rest != end || !std::isfinite(static_cast<float>(value)))
    throw Error(setting.key + " must be a finite number, not '" + setting.value + "'");
  return value;
}

std::map<std::string, std::optional<double>> hyperparametersOf(const Entry &entry) {
  std::map<std::string, std::optional<double>> defaults;
  for (const TensorInfo &argument : entry.arguments)
    if (argument.role == Role::Hyperparameter)
      defaults[argument.name] = argument.defaultValue;
  return defaults;
}

Artifact readCompiledModel(const ModelRequest &request) {
  Artifact artifact = readArtifact(request.model);
  std::set<std::string> hyperparameters = hyperparameterNames(artifact);
  for (const auto &[key, value] : request.settings) {
    if (hyperparameters.contains(key))
      continue;
    bool resizes = key == "batch_size" || key == "micro_batch_size" || key == "dtype";
    if (resizes || artifact.config.find('"' + key + '"') != std::string::npos)
      throw Error(key + " cannot be set on a compiled model; compile again with: ncc " +
                  (resizes ? "MODEL.mlir" : "CONFIG.json") + " --set " + key + "=" + value +
                  " -o " + request.model);
    std::string names;
    for (const std::string &name : hyperparameters)
      names += (names.empty() ? "" : ", ") + name;
    throw Error("unknown key '" + key + "'; " + request.model +
                (names.empty() ? " has nothing to set" : " can set " + names));
  }
  return artifact;
}

std::unique_ptr<Executor> createExecutor(const LoadedModel &loaded, const CpuOptions &options) {
  if (loaded.createJobExecutor)
    return loaded.createJobExecutor(options);
  return loaded.createExecutor ? loaded.createExecutor(loaded.artifact)
                               : createExecutor(loaded.artifact, options);
}

OpenModel::OpenModel(const ModelLoader &loader, const ModelRequest &request, CpuOptions options)
    : loaded(loader.load(request)) {
  for (const std::string &name : request.entries)
    getEntry(artifact(), name);
  std::set<std::string> names = hyperparameterNames(artifact());
  for (const Setting &setting : request.settings)
    if (names.contains(setting.key))
      overrides[setting.key] = parseNumber(setting);

  if (loaded.createExecutor && (options.findNan || options.poisonArena || options.profile))
    throw UsageError("--find-nan, --poison-arena, --profile and --trace need --target cpu");
  options.threads = request.threads;
  tensors.emplace(artifact(), createExecutor(loaded, options));
}

double OpenModel::flopsOf(const Entry &entry) const {
  size_t index = &entry - artifact().entries.data();
  return workOf(artifact(), entry.body).flops +
         (loaded.otherFlops.empty() ? 0 : loaded.otherFlops[index]);
}

void OpenModel::applyHyperparameters(const Entry &entry) {
  for (const auto &[name, value] : overrides)
    if (std::optional<size_t> index = findTensor(entry.arguments, name))
      session().fill(entry, *index, value);
}

} // namespace nc
