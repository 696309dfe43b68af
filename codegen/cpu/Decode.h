// The schedules of cached decoding, which wait for memory rather than for arithmetic. Each sums in
// an order that does not depend on the number of tokens in the step.
#pragma once

#include "codegen/cpu/KernelBuilder.h"
#include "dialect/ir/Decoding.h"

namespace nc::cpu {

/// Builds nothing and gives false unless the matmul is marked as streamed, and reads this target's
/// panels from an argument.
bool buildStreamedMatmul(KernelBuilder &builder, MatmulOp op);
void buildCacheWrite(KernelBuilder &builder, CacheWriteOp op);
void buildCachedAttention(KernelBuilder &builder, CachedAttentionOp op);

} // namespace nc::cpu
