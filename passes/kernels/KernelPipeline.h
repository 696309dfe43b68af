// What the back ends' pipelines share, on the way from a flat graph to planned launches.
#pragma once

#include "mlir/Pass/PassManager.h"

#include <string>

namespace nc {

/// What the model and the user ask for, whatever the device.
struct KernelPipelineOptions {
  /// Whether linear layers train in FP8.
  bool fp8 = false;
  /// Rows per pass; 0 picks them from `memoryBudget`.
  int64_t microBatch = 0;
  /// Bytes that the activations of one pass may take.
  int64_t memoryBudget = int64_t{2} << 30;
  /// Where that is only the default, the device's memory. A row that exceeds the default is then
  /// recomputed only if it would not run otherwise. 0 where the user gave the budget.
  int64_t deviceBytes = 0;
  /// Which rank of a job to compile for.
  int64_t rank = 0;
  int64_t ranks = 1;
  /// Rules to leave out; "all" stands for every one.
  llvm::SmallVector<std::string> disabled;
  bool remarks = false;
  /// What --schedules gives, by the kernel's key.
  llvm::StringMap<mlir::Attribute> schedules;

  /// The options of a pass that has rules, with the two that all such passes take filled in.
  template <typename PassOptions> PassOptions withRules(PassOptions own = {}) const {
    own.disable = disabled;
    own.remarks = remarks;
    return own;
  }
};

/// Who shares the batch within one rank.
struct BatchWorkers {
  int64_t threads = 1;
  /// The cache of one core, which a thread's slice of the batch should fit; 0 for no such slices.
  int64_t cacheBytes = 0;
};

/// Spells composites out, and divides the batch among ranks, passes and threads.
void addBatchPipeline(mlir::PassManager &manager, const KernelPipelineOptions &options,
                      BatchWorkers workers);

} // namespace nc
