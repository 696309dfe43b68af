// The gradient rule of attention.
#pragma once

#include "dialect/ir/Build.h"

namespace nc {

/// Builds `nc.attention_grad`, and pairs each operand with its gradient. Either of `dout` and
/// `dlse` may be null. Only the captures that are `wanted` get a gradient.
llvm::SmallVector<std::pair<mlir::Value, mlir::Value>>
differentiateAttention(Build &build, AttentionOp op, mlir::Value dout, mlir::Value dlse,
                       llvm::function_ref<bool(mlir::Value)> wanted);

} // namespace nc
