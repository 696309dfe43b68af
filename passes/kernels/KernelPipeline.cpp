#include "passes/kernels/KernelPipeline.h"

#include "passes/Passes.h"

namespace nc {

void addBatchPipeline(mlir::PassManager &manager, const KernelPipelineOptions &options,
                      BatchWorkers workers) {
  manager.addPass(createDecompose());
  manager.addPass(createSymmetrize(options.withRules<SymmetrizeOptions>()));
  if (options.ranks > 1)
    manager.addPass(createShardEntries(
        options.withRules<ShardEntriesOptions>({.ranks = options.ranks, .rank = options.rank})));
  manager.addPass(
      createSplitBatch(options.withRules<SplitBatchOptions>({.threads = workers.threads,
                                                             .cacheBytes = workers.cacheBytes,
                                                             .microBatch = options.microBatch,
                                                             .memoryBudget = options.memoryBudget,
                                                             .deviceBytes = options.deviceBytes})));
}

} // namespace nc
