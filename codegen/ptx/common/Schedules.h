// The GPU schedules, one for each anchor.
#pragma once

#include "codegen/ptx/common/KernelBuilder.h"

namespace nc::ptx {

/// Builds all phases of a kernel with the schedule that suits its anchor and the target.
void buildKernel(KernelBuilder &builder);

/// Computes any values of the kernel, but for those that are known, with their reductions.
void buildMap(KernelBuilder &builder, llvm::ArrayRef<Store> stores);

/// Takes the pending results if they are the transpose of a matrix of FP8, with or without that
/// matrix.
void buildTransposes(KernelBuilder &builder);

// These may leave results pending, for `KernelBuilder::finish`.
void buildScatterAdd(KernelBuilder &builder, ScatterAddOp op);
void buildMatmul(KernelBuilder &builder, MatmulOp op);
void buildAttention(KernelBuilder &builder, AttentionOp op);
void buildAttentionGrad(KernelBuilder &builder, AttentionGradOp op);

/// The widest head whose tiles fit the target's shared memory.
inline int64_t widestHead(const Target &target) {
  return target.sharedBytes > 128 << 10 ? 256 : 128;
}

} // namespace nc::ptx
