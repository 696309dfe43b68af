// What the frontend's own files need from the trace that is running on this thread.
#pragma once

#include "dialect/ir/Build.h"
#include "frontend/Tensor.h"

namespace nc::trace {

/// Appends to the innermost function being traced.
Build buildAt(Here here);
mlir::Type elementType(Element element);

/// Ends the trace, whose result is then this error.
[[noreturn]] void fail(Here here, const llvm::Twine &message);

/// Fails on a size below 1, or on more elements than 64-bit byte offsets can reach.
void checkShape(Sizes shape, Here here);

} // namespace nc::trace
