// The exact locations of a module's ops, apart from its text. MLIR's own syntax will not do: its
// parser merges the parts of a fused location, and a launch has one part for each result.
#pragma once

#include "mlir/IR/BuiltinOps.h"

#include <string>

namespace nc {

/// As JSON.
std::string saveLocations(mlir::ModuleOp module);

/// Gives a module with the same ops those locations. Throws if they are damaged or of another one.
void restoreLocations(mlir::ModuleOp module, llvm::StringRef saved);

} // namespace nc
