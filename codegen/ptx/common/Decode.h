// The schedules of decoding: a paged cache, and matmuls of few rows.
#pragma once

#include "codegen/ptx/common/KernelBuilder.h"
#include "dialect/ir/Decoding.h"

namespace nc::ptx {

void buildCacheWrite(KernelBuilder &builder, CacheWriteOp op);
void buildCachedAttention(KernelBuilder &builder, CachedAttentionOp op);
/// False if the matmul is not of a decoding step, or has too many rows.
bool buildStreamedMatmul(KernelBuilder &builder, MatmulOp op);

} // namespace nc::ptx
