#include "codegen/cpu/Schedules.h"

#include "dialect/analysis/Kernels.h"
#include "llvm/ADT/TypeSwitch.h"

namespace nc::cpu {

Sites::Sites(mlir::ModuleOp module, const Target &target) : target(target) {
  for (auto function : module.getOps<mlir::func::FuncOp>())
    if (function.isPublic())
      countThreads(function.front(), target.threads);
}

/// Inside a loop with teams, a launch has only its team's threads.
void Sites::countThreads(mlir::Block &block, int64_t available) {
  for (mlir::Operation &op : block) {
    if (auto launch = llvm::dyn_cast<LaunchOp>(op)) {
      int64_t &most = threads[launch.getKernelAttr().getAttr()];
      most = std::max(most, available);
    } else if (auto loop = llvm::dyn_cast<LoopOp>(op)) {
      countThreads(loop.getBody().front(), std::max<int64_t>(available / loop.getTeams(), 1));
    }
  }
}

Scheduler schedulerFor(mlir::ModuleOp module, const Target &target) {
  return [sites = Sites(module, target)](mlir::func::FuncOp kernel, Choices &choices) {
    scheduleKernel(sites.of(kernel), choices);
  };
}

Generator scheduleKernel(const Site &site, Choices &choices) {
  mlir::Operation *anchor = anchorOf(site.kernel);
  if (!anchor)
    return scheduleMap(site, choices);
  return llvm::TypeSwitch<mlir::Operation *, Generator>(anchor)
      .Case([&](MatmulOp op) { return scheduleMatmul(site, op, choices); })
      .Case([&](CacheWriteOp op) { return scheduleCacheWrite(op, choices); })
      .Case([&](CachedAttentionOp op) { return scheduleCachedAttention(site, op, choices); })
      .Case([&](PackOp op) { return schedulePack(site, op, choices); })
      .Case([&](AttentionOp op) { return scheduleAttention(site, op, choices); })
      .Case([&](AttentionGradOp op) { return scheduleAttentionGrad(site, op, choices); })
      .Case<ScatterOp, TopkOp>([&](auto op) { return scheduleLines(site, op, choices); })
      .Case([&](ScatterAddOp op) { return scheduleScatterAdd(site, op, choices); });
}

} // namespace nc::cpu
