// The definitions of the composites, in primitives.
#pragma once

#include "dialect/ir/Build.h"

namespace nc {

struct KeyRange;

/// Builds the primitives that `op`, a composite, stands for, and returns its results.
llvm::SmallVector<mlir::Value> decompose(Build &build, mlir::Operation *op);

/// For `nc.attention` and `nc.attention_grad`: builds the norm and RoPE of q and k as primitives,
/// the same op without them, and for a gradient the primitives that carry dq and dk back through
/// them. Returns the results. `dot_bound` stays on the new op.
llvm::SmallVector<mlir::Value> peelNormAndRope(Build &build, mlir::Operation *op);

/// Applies a region over scalars to tensors of one shape, and returns what it yields.
llvm::SmallVector<mlir::Value> applyRegion(Build &build, mlir::Region &region,
                                           mlir::ValueRange arguments);

/// Whether each position sees each key, for tensors of one shape. Null if all do.
mlir::Value buildMask(Build &build, const KeyRange &range, mlir::Value positions, mlir::Value keys);

/// The gradients of the norms by `x`, given the gradient `g` of the result. With a positive `eps`
/// they are finite where a row of `x` is zero.
mlir::Value layerNormGrad(Build &build, mlir::Value x, mlir::Value g, float eps);
mlir::Value rmsNormGrad(Build &build, mlir::Value x, mlir::Value g, float eps);
mlir::Value l2NormGrad(Build &build, mlir::Value x, mlir::Value g, float eps);

/// The gradient of `nc.rope` by its input: `g`, turned the other way.
mlir::Value ropeGrad(Build &build, mlir::Value g, mlir::Value cos, mlir::Value sin);

} // namespace nc
