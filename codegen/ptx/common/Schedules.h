// The schedules that are the same on every generation of GPU.
#pragma once

#include "codegen/ptx/common/KernelBuilder.h"

namespace nc::ptx {

/// Computes any values of the kernel, but for those that are known, with their reductions.
void buildMap(KernelBuilder &builder, llvm::ArrayRef<Store> stores);

/// Takes the pending results if they are the transpose of a matrix of FP8, with or without that
/// matrix.
void buildTransposes(KernelBuilder &builder);

/// May leave results pending, for `KernelBuilder::finish`.
void buildScatterAdd(KernelBuilder &builder, ScatterAddOp op);

/// The same for the anchors of emit/Lines.h.
void buildLines(KernelBuilder &builder, mlir::Operation *op);

/// Where to add to the first operand of an in-place anchor, which is copied there if need be.
Memory placeInPlace(KernelBuilder &builder, mlir::Operation *op);

/// The widest head whose tiles fit the target's shared memory.
inline int64_t widestHead(const Target &target) {
  return target.sharedBytes > 128 << 10 ? 256 : 128;
}

} // namespace nc::ptx
