// The largest absolute value of a tensor, collected by the phase that computes the tensor.
#pragma once

#include "codegen/ptx/common/KernelBuilder.h"

namespace nc::ptx {

/// Adds a term, or a vector of them, to this thread's part of the maximum that goes to `to`.
void addToMaximum(Phase &phase, llvm::Value *term, Memory to);

/// Ends a phase: each warp writes its part of each maximum to the workspace.
void storeMaxima(Phase &phase);

/// Adds the phases that turn those parts into the results.
void foldMaxima(const Phase &phase);

} // namespace nc::ptx
