// The second half of the pipeline: from a flat graph to planned launches.
#pragma once

#include "mlir/Pass/PassManager.h"

#include <string>
#include <vector>

namespace nc {

struct KernelPipelineOptions {
  int64_t threads = 1;
  /// The cache of one core, which a thread's slice of the batch should fit; 0 for no such slices.
  int64_t cacheBytes = 0;
  /// Columns in a panel of a packed matrix; 0 packs nothing ahead.
  int64_t panelWidth = 0;
  bool pairsBf16 = false;
  /// Whether a matmul can compute its operands as it reads them.
  bool prologues = false;
  /// Rows per pass; 0 picks them from `memoryBudget`.
  int64_t microBatch = 0;
  /// Bytes that the activations of one pass may take.
  int64_t memoryBudget = int64_t{2} << 30;
  /// Which rank of a job to compile for.
  int64_t rank = 0;
  int64_t ranks = 1;
  /// Rules to leave out; "all" stands for every one.
  std::vector<std::string> disabled;
  bool remarks = false;
};

void addKernelPipeline(mlir::PassManager &manager, const KernelPipelineOptions &options);

/// The names of this half's rules.
llvm::ArrayRef<llvm::StringLiteral> kernelRuleNames();

} // namespace nc
