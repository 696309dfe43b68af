// The interpreter's arithmetic: what each op without a region or a callee gives.
#pragma once

#include "dialect/interpreter/Interpreter.h"

namespace nc {

/// `op` has one result, and is no composite.
Elements evaluate(mlir::Operation *op, llvm::ArrayRef<const Elements *> operands,
                  const InterpreterOptions &options);

/// `x` as a noisy run sees it once it is stored as bf16.
Elements withBf16Noise(const Elements &x, uint64_t seed);

} // namespace nc
