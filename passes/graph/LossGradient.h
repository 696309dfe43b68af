// The gradient rules of the losses.
#pragma once

#include "dialect/ir/Build.h"

namespace nc {

/// Whether `op` is a loss that gives gradients already.
bool isLossGradient(mlir::Operation *op);

/// Builds one op for both the results of `loss` and the gradients of its active operands, and
/// returns each such operand with its gradient. `seeds` has the gradient of each result, or null.
/// `b` appends to the block of `loss`, before its terminator.
llvm::SmallVector<std::pair<mlir::Value, mlir::Value>>
differentiateLoss(Build &b, mlir::Operation *loss, llvm::ArrayRef<mlir::Value> seeds,
                  llvm::function_ref<bool(mlir::Value)> isActive);

} // namespace nc
