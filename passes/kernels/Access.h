// How a kernel's results reach the elements of the values that they are computed from.
#pragma once

#include "dialect/Ops.h"

namespace nc {

/// From best to worst.
enum class Access : uint8_t {
  /// Element i for element i.
  Same,
  /// From the same row.
  InRow,
  /// From anywhere, but about once.
  Moved,
  /// Over and over.
  Repeated
};

Access accessOf(mlir::Operation *user, unsigned operand);

/// Names the position at which `user` reads an operand, if it is itself computed at `position`.
/// Equal views give equal names, as they give equal indices in the kernel's code.
size_t positionRead(mlir::Operation *user, unsigned operand, size_t position, Access access);

/// Whether a kernel needs each element of `value` only for results of the same row.
bool isReadInRows(mlir::Value value);

/// A slice of an argument is only another address. Passing that address, rather than building the
/// offset into the kernel, lets layers that read different slices share their code.
bool isAddress(mlir::Operation *op);

/// Whether `op` does no work of its own, so that a kernel can hold a copy of it.
bool isFree(mlir::Operation *op);

} // namespace nc
