// Reverse-mode differentiation of one block.
#pragma once

#include "dialect/Ops.h"

namespace nc {

/// Differentiates the first operand of the terminator of `block`, an f32 of rank 0, by each of
/// `wrt`. Puts the ops before the terminator and adds the gradients to its operands. Fails with a
/// diagnostic on an op that has no gradient.
mlir::LogicalResult appendGradients(mlir::Block &block, mlir::ValueRange wrt);

} // namespace nc
