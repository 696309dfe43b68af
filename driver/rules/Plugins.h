// Passes that users write in C++ and load with --load-pass-plugin. docs/rules.md is their manual.
#pragma once

#include "mlir/Pass/PassManager.h"

#include <string>
#include <vector>

namespace nc {

/// Loads one of MLIR's pass plugins and registers its passes. Returns the plugin's name, or throws
/// nc::Error.
std::string loadPassPlugin(const std::string &path);

/// The passes that plugins add to a compile.
class PluginPasses {
public:
  PluginPasses() = default;
  /// Each of `passes` is NAME or NAME{OPTIONS}. Without any, each plugin runs the pass or pipeline
  /// that has its name. Throws nc::Error.
  PluginPasses(llvm::ArrayRef<std::string> files, llvm::ArrayRef<std::string> passes);

  bool empty() const { return passes.empty(); }
  bool contains(llvm::StringRef name) const;

  /// Each becomes one pass over the module, which fails if it leaves no valid model.
  void addTo(mlir::PassManager &manager) const;

  /// For the cache's key: the passes, and a hash of each file.
  std::string identity() const;

private:
  std::vector<std::string> passes;
  std::string hashes;
};

} // namespace nc
