// `nc.scatter` and `nc.topk`, on any target. A line is the elements along the op's axis at one
// position of all other axes. Lines are independent, and one thread walks each from end to end.
#pragma once

#include "codegen/emit/Emitter.h"

namespace nc {

int64_t linesOf(mlir::Operation *op);

/// Computes one line of `op` in `result`, where a scatter's input must lie already.
void buildLine(Code &code, Emitter &elements, mlir::Operation *op, llvm::Value *result,
               const Index &line);

} // namespace nc
