// The schedules that write and read a paged cache.
#pragma once

#include "codegen/ptx/KernelBuilder.h"
#include "dialect/Decoding.h"

namespace nc::ptx {

void buildCacheWrite(KernelBuilder &builder, CacheWriteOp op);
void buildCachedAttention(KernelBuilder &builder, CachedAttentionOp op);

} // namespace nc::ptx
