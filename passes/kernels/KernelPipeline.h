// The second half of the pipeline: from a flat graph to planned launches.
#pragma once

#include "mlir/Pass/PassManager.h"

#include <optional>
#include <string>
#include <vector>

namespace nc {

struct GpuPipelineOptions {
  /// The widest head that the attention kernels take.
  int64_t widestHead = 0;
  /// Whether matmuls can read bf16 from memory.
  bool readsBf16 = false;
  int64_t alignment = 0;
  /// Whether tensor cores read FP8, which must then lie along a matmul's depth.
  bool readsFp8 = false;
};

struct KernelPipelineOptions {
  int64_t threads = 1;
  /// The cache of one core, which a thread's slice of the batch should fit; 0 for no such slices.
  int64_t cacheBytes = 0;
  /// Columns in a panel of a packed matrix; 0 packs nothing ahead.
  int64_t panelWidth = 0;
  /// Elements in a CPU's vector; 0 where matmuls cannot skip zeros.
  int64_t lanes = 0;
  bool pairsBf16 = false;
  /// Whether a matmul can compute its operands as it reads them.
  bool prologues = false;
  /// Bytes of logits in a chunk of the loss.
  int64_t lossChunkBytes = 4 << 20;
  std::optional<GpuPipelineOptions> gpu;
  /// Whether linear layers train in FP8.
  bool fp8 = false;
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

} // namespace nc
