// The MODEL of a command line, with its `--set` options: a preset, a config, a .mlir or a .ncx.
#pragma once

#include "driver/Messages.h"
#include "driver/ModelConfig.h"
#include "driver/dump/Dump.h"

namespace nc {

/// All that a compile takes from a model.
struct ModelModule {
  mlir::OwningOpRef<mlir::ModuleOp> module;
  ModelConfig config;
  DumpEdits edits;
  bool hasDerivedEntries = false;
};

/// Reading a model is cheap. Nothing is traced or parsed until `load`. Methods throw nc::Error.
class Model {
public:
  /// `givenText` stands in for what a .mlir or a config holds, on a host that lacks the file.
  Model(std::string name, std::vector<std::string> settings,
        const std::optional<std::string> &givenText = {});

  /// The verified module with the settings applied, and the entries derived that it lacks. Those
  /// other than `required` and `optional` are left out or made private; with neither given, all
  /// stay.
  ModelModule load(mlir::MLIRContext &context, Reporter &reporter,
                   llvm::ArrayRef<std::string> required = {},
                   llvm::ArrayRef<std::string> optional = {}) const;

  /// The whole module with the settings applied, and nothing derived.
  ModelModule read(mlir::MLIRContext &context, Reporter &reporter) const;
  /// Makes of what `read` gave what `load` gives, for a model that is not traced.
  void chooseEntries(ModelModule &loaded, Reporter &reporter,
                     llvm::ArrayRef<std::string> required = {},
                     llvm::ArrayRef<std::string> optional = {}) const;

  /// The text of what `read` gives. It works in a context of its own, so it can run beside a
  /// compile.
  std::string source() const;

  /// Equal for models that are the same in every respect.
  std::string identity() const;

  const std::string &name() const { return givenName; }
  /// Set for a preset or a config file.
  const std::optional<Config> &config() const { return traced; }
  /// Set for a .ncx, with the settings applied to all but its source.
  const std::optional<Artifact> &artifact() const { return compiled; }
  /// Set for a file of --dump-dir.
  const std::optional<Dump> &dump() const { return dumped; }
  /// The module's text as it was read, for a .mlir or a .ncx.
  const std::string &text() const { return moduleText; }

private:
  void readConfig(llvm::Expected<Config> config, const std::string &prefix);
  void readArtifact(std::string_view bytes);
  void setText(std::string text);

  std::string givenName;
  std::vector<std::string> settings;
  std::optional<Config> traced;
  std::optional<Artifact> compiled;
  std::optional<Dump> dumped;
  std::string moduleText;
};

} // namespace nc
