// The GPU at hand.
#pragma once

#include "runtime/Executor.h"

namespace nc::cuda {

struct Device {
  /// The first GPU that `CUDA_VISIBLE_DEVICES` lets through, and that no earlier rank on this host
  /// takes. Throws if there is none.
  static Device first();

  int handle = 0;
  std::string name;
  /// 86 for sm_86.
  int capability = 0;
  /// The most shared memory that a block can have.
  int sharedBytes = 0;
  uint64_t memoryBytes = 0;
  /// 12040 for CUDA 12.4.
  int driverVersion = 0;
};

/// Why an artifact for the target "cuda" cannot run here. Nothing if it can.
std::optional<std::string> whyNotRunnable(const Artifact &artifact);
/// Why one of its entries would not fit even in the empty GPU. Nothing if it would.
std::optional<std::string> whyTooLarge(const Artifact &artifact, const Entry &entry);

std::unique_ptr<Executor> createExecutor(const Artifact &artifact, const CpuOptions &options);

} // namespace nc::cuda
