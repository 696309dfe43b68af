#include "codegen/ptx/common/Schedules.h"

#include "codegen/ptx/common/Decode.h"
#include "dialect/analysis/Kernels.h"

namespace nc::ptx {

void buildKernel(KernelBuilder &builder) {
  if (mlir::Operation *anchor = anchorOf(builder.kernel))
    llvm::TypeSwitch<mlir::Operation *>(anchor)
        .Case([&](MatmulOp op) {
          if (!buildStreamedMatmul(builder, op))
            buildMatmul(builder, op);
        })
        .Case([&](AttentionOp op) { buildAttention(builder, op); })
        .Case([&](AttentionGradOp op) { buildAttentionGrad(builder, op); })
        .Case([&](ScatterAddOp op) { buildScatterAdd(builder, op); })
        .Case([&](CacheWriteOp op) { buildCacheWrite(builder, op); })
        .Case([&](CachedAttentionOp op) { buildCachedAttention(builder, op); })
        .Default([&](mlir::Operation *op) {
          builder.refusal = "there is no schedule for " + op->getName().getStringRef().str();
        });
  if (builder.refusal.empty())
    builder.finish();
}

} // namespace nc::ptx
