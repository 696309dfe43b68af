// The runtime has a CPU flush denormal numbers, on which some processors are very slow. A model
// that spells one out, as in log(p + 1e-40), counts on them, and its kernels turn the flushing off.
#pragma once

#include "dialect/Ops.h"
#include "llvm/IR/Function.h"

namespace nc::cpu {

/// Whether some op of `module` has a denormal number as its one constant, or as its eps.
bool countsOnDenormals(mlir::ModuleOp module);

/// Gives the name of `phase` to a function that runs it with denormals kept.
void keepDenormalsIn(llvm::Function &phase);

} // namespace nc::cpu
