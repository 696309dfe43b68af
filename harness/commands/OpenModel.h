// A model as a command opens it.
#pragma once

#include "harness/commands/Commands.h"
#include "runtime/Session.h"

namespace nc {

/// The value of a hyperparameter. Throws unless it is finite.
double parseNumber(const Setting &setting);

/// The loader's own executor, or else the CPU's.
std::unique_ptr<Executor> createExecutor(const LoadedModel &loaded, const CpuOptions &options);

class OpenModel {
public:
  /// Loads the model and checks that it has the request's entries. `options.threads` comes from the
  /// request.
  OpenModel(const ModelLoader &loader, const ModelRequest &request, CpuOptions options);
  OpenModel(const OpenModel &) = delete;
  OpenModel &operator=(const OpenModel &) = delete;

  const Artifact &artifact() const { return loaded.artifact; }
  double compileSeconds() const { return loaded.compileSeconds; }
  /// Of one run, over all ranks.
  double flopsOf(const Entry &entry) const;
  Session &session() { return *tensors; }

  /// The request's settings that name a hyperparameter.
  const std::map<std::string, double> &hyperparameters() const { return overrides; }
  void setHyperparameter(const std::string &name, double value) { overrides[name] = value; }
  void applyHyperparameters(const Entry &entry);

private:
  LoadedModel loaded;
  std::map<std::string, double> overrides;
  std::optional<Session> tensors;
};

} // namespace nc
