// Warns of the large tensors that remain where attention or the loss is not fused.
#pragma once

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/Diagnostics.h"

namespace nc {

/// While it lives, it notes what the rules that raise attention and the loss say in their remarks.
class Cliffs {
public:
  /// Unless `showsRemarks`, the remarks of built-in rules go no further.
  Cliffs(mlir::MLIRContext &context, bool showsRemarks);

  /// Looks at what the kernels of a fused module store, and warns once for each source line.
  void warn(mlir::ModuleOp module) const;

private:
  llvm::DenseMap<mlir::Location, std::string> remarks;
  mlir::ScopedDiagnosticHandler handler;
};

} // namespace nc
