// The ops of cached decoding.
#pragma once

#include "dialect/ir/Build.h"

#define GET_OP_CLASSES
#include "dialect/Decoding.h.inc"

namespace nc {

namespace attr {
/// On a matmul of few rows, whose packed `rhs` comes from memory each time.
constexpr llvm::StringLiteral Streamed = "nc.streamed";
} // namespace attr

/// A page holds a multiple of this many tokens, so that no vector of keys spans two.
constexpr int64_t PageMultiple = 16;

/// Of `nc.round_rows`: the steps to a row's largest element, and the shortest step.
constexpr int64_t RowSteps = 32767;
constexpr double LeastRowStep = 1e-30;

/// The definition of `nc.cached_attention`, in primitives.
llvm::SmallVector<mlir::Value> decomposeCachedAttention(Build &build, CachedAttentionOp op);

} // namespace nc
