#include "passes/kernels/KernelPipeline.h"

#include "passes/Passes.h"

namespace nc {

void addKernelPipeline(mlir::PassManager &manager, const KernelPipelineOptions &options) {
  llvm::SmallVector<std::string> off(options.disabled.begin(), options.disabled.end());
  bool remarks = options.remarks;
  manager.addPass(createDecompose());
  manager.addPass(createSymmetrize({off, remarks}));

  if (options.ranks > 1)
    manager.addPass(createShardEntries({off, remarks, options.ranks, options.rank}));
  manager.addPass(createSplitBatch({off, remarks, options.threads, options.cacheBytes,
                                    options.microBatch, options.memoryBudget}));
  const std::optional<GpuPipelineOptions> &gpu = options.gpu;
  manager.addPass(createLowerLoss({.disable = off,
                                   .remarks = remarks,
                                   .chunkBytes = options.lossChunkBytes,
                                   .picksFirst = gpu.has_value()}));
  if (gpu)
    manager.addPass(createPeelAttention({off, remarks, gpu->widestHead}));
  if (options.fp8)
    manager.addPass(createQuantizeFp8({remarks, gpu && gpu->readsFp8}));
  if (gpu && gpu->readsBf16) {
    manager.addPass(createRoundResults({off, remarks}));
    manager.addPass(createStoreBf16({off, remarks}));
    manager.addPass(createShareBf16({off, remarks}));
  }
  // After the last clean-up, which would merge the copies again.
  manager.addPass(createRecompute({off, remarks}));
  if (options.lanes > 0)
    manager.addPass(createSkipZeros({off, remarks, options.lanes, options.pairsBf16}));
  if (options.panelWidth > 0)
    manager.addPass(createPackWeights({off, remarks, options.panelWidth, options.pairsBf16}));
  manager.addPass(createSplitSums({off, remarks, options.threads, gpu.has_value()}));
  manager.addPass(createFuse({off, remarks, options.prologues, gpu.has_value()}));
  if (gpu)
    manager.addPass(createMergeMaps({off, remarks}));
  manager.addPass(createDeduplicate({off, remarks}));
  manager.addPass(gpu ? createBatchUpdates({off, remarks})
                      : createInterleave({off, remarks, options.threads}));
  manager.addPass(createPlan({off, remarks, gpu ? gpu->alignment : 0, gpu ? 3 : 0}));
}

} // namespace nc
