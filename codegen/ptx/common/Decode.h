// The schedules of decoding: a paged cache, and matmuls of few rows.
#pragma once

#include "codegen/ptx/common/KernelBuilder.h"
#include "dialect/ir/Decoding.h"

namespace nc::ptx {

void buildCacheWrite(KernelBuilder &builder, CacheWriteOp op);
void buildCachedAttention(KernelBuilder &builder, CachedAttentionOp op);

/// Whether a matmul is one of a decoding step, with a plain matrix.
bool canStream(MatmulOp op);
bool prefersStreaming(MatmulOp op);
void buildStreamedMatmul(KernelBuilder &builder, MatmulOp op);

} // namespace nc::ptx
