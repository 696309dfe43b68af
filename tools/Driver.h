// The one driver: loads a model, and strings the stages of a compile together.
#pragma once

#include "dialect/Ops.h"
#include "runtime/Artifact.h"
#include "tools/CompileOptions.h"

#include <functional>
#include <memory>

namespace nc {

/// Sees the whole module after a pass. `pass` is the name that ncc-opt knows it by.
using PassHook = std::function<void(llvm::StringRef pass, mlir::ModuleOp module)>;

/// Owns the MLIR context, and so must outlive the modules that it hands out. Its methods throw
/// nc::Error.
class Driver {
public:
  explicit Driver(CompileOptions options);
  ~Driver();

  mlir::MLIRContext &context();

  /// Gives the verified module of a preset, a config, a .mlir or a .ncx, with the settings applied
  /// and only the entries that the options name.
  mlir::OwningOpRef<mlir::ModuleOp> load(const std::string &model);

  /// Runs the passes on `module` in place, and generates code. `afterPass` must not throw.
  Artifact compile(mlir::ModuleOp module, const PassHook &afterPass = {});

private:
  struct State;
  std::unique_ptr<State> state;
};

} // namespace nc
