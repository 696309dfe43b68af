// Finds the constants that may stand for the batch size.
#pragma once

#include "dialect/Ops.h"

namespace nc {

/// Fails, with an error that names the constant's line, if a result of `entry` may depend on the
/// size of its batch through a constant. Calls and gradients are followed.
///
/// A constant does not say where it came from: 0.0125 may be a rate, or a rate of 0.1 over 8 rows.
/// So this asks how each value grows with the batch. A sum over rows has degree 1, a product adds
/// degrees, and a quotient subtracts them. A mean that divides by a count has degree 0, and may be
/// scaled freely. A value of another degree that a constant scales or shifts, before the sum or
/// after it, may be a mean in disguise.
mlir::LogicalResult refuseBatchConstants(mlir::func::FuncOp entry,
                                         const mlir::SymbolTable &symbols);

} // namespace nc
