// What the decompositions of the composites are made of. A row runs along the last axis.
#pragma once

#include "dialect/ir/Decompose.h"

namespace nc {

mlir::Value scaleRows(Build &b, mlir::Value x, mlir::Value scales);
mlir::Value subtractFromRows(Build &b, mlir::Value x, mlir::Value amounts);
mlir::Value maxLast(Build &b, mlir::Value x);
mlir::Value reciprocal(Build &b, mlir::Value x);
mlir::Value orZero(Build &b, mlir::Value condition, mlir::Value x);
mlir::Value normalize(Build &b, Norm norm, mlir::Value x, float eps);
mlir::Value rotate(Build &b, mlir::Value x, mlir::Value cos, mlir::Value sin, bool backward);

llvm::SmallVector<mlir::Value> decomposeAttention(Build &b, mlir::Operation *op);
llvm::SmallVector<mlir::Value> decomposeLoss(Build &b, mlir::Operation *op);

} // namespace nc
