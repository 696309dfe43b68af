// The clean-up that passes run on what they build, in time linear in the number of ops.
#pragma once

#include "mlir/IR/Block.h"

namespace nc {

/// Applies the identities of `nc-simplify`, merges equal ops and erases unused ones, in `block`
/// and the regions within it. Any op but the terminator may be erased. Nothing moves from one
/// block to another.
void simplify(mlir::Block &block);

/// Only erases the unused ops of `block` and of the regions within it.
void eraseUnused(mlir::Block &block);

} // namespace nc
