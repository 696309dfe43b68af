// The identities of nc-simplify, and its test for equal ops.
#pragma once

#include "dialect/ir/Build.h"

namespace nc {

/// Returns a simpler value for the one result of `op`, built just before it, or null.
mlir::Value fold(Build &build, mlir::Operation *op);

/// Whether two ops have the same name, settings and result types.
bool sameKind(mlir::Operation *a, mlir::Operation *b);

/// Whether they also have the same operands, and regions that differ in locations at most.
bool sameComputation(mlir::Operation *a, mlir::Operation *b);

} // namespace nc
