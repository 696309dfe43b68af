// The MODEL of a command line, with its `--set` options: a preset, a config, a .mlir or a .ncx.
#pragma once

#include "driver/Messages.h"
#include "models/Models.h"
#include "runtime/format/Artifact.h"

namespace nc {

/// Reading a model is cheap. Nothing is traced or parsed until `load`. Methods throw nc::Error.
class Model {
public:
  /// `givenText` stands in for what a .mlir or a config holds, on a host that lacks the file.
  Model(std::string name, std::vector<std::string> settings,
        const std::optional<std::string> &givenText = {});

  /// The verified module with the settings applied. Entries other than `required` and `optional`
  /// are left out or made private; with neither given, all stay.
  mlir::OwningOpRef<mlir::ModuleOp> load(mlir::MLIRContext &context, Reporter &reporter,
                                         llvm::ArrayRef<std::string> required = {},
                                         llvm::ArrayRef<std::string> optional = {}) const;

  /// The text of the whole module with the settings applied. It works in a context of its own, so
  /// it can run beside a compile.
  std::string source() const;

  /// Equal for models that are the same in every respect.
  std::string identity() const;

  const std::string &name() const { return givenName; }
  /// Set for a preset or a config file.
  const std::optional<Config> &config() const { return traced; }
  /// Set for a .ncx, with the settings applied to all but its source.
  const std::optional<Artifact> &artifact() const { return compiled; }
  /// The module's text as it was read, for a .mlir or a .ncx.
  const std::string &text() const { return moduleText; }

private:
  void readConfig(llvm::Expected<Config> config, const std::string &prefix);
  void readArtifact(std::string_view bytes);

  std::string givenName;
  std::vector<std::string> settings;
  std::optional<Config> traced;
  std::optional<Artifact> compiled;
  std::string moduleText;
};

/// The module's `nc.config`, which is empty if it has none.
mlir::DictionaryAttr configOf(mlir::ModuleOp module);
std::string configToJson(mlir::DictionaryAttr config);

/// The keys of a config that can change the generated code, and their values.
std::string codeDeterminingKeys(mlir::DictionaryAttr config);

/// Sets the defaults of the hyperparameter arguments that the config names.
void setHyperparameters(Artifact &artifact, mlir::DictionaryAttr config);

} // namespace nc
