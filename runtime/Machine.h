// What the machine at hand offers this process.
#pragma once

#include "runtime/format/Artifact.h"

namespace nc {

constexpr int64_t MaxThreads = 1024;

/// The processors that the affinity mask and the cgroup's CPU quota allow.
int64_t defaultThreadCount();

/// The bytes that can be allocated now without swapping or passing the cgroup's limit.
uint64_t availableMemory();
/// The memory of the machine, or the cgroup's limit. It does not change from run to run.
uint64_t totalMemory();
/// The most that this process has had resident, in bytes.
uint64_t peakResidentMemory();

/// Why the artifact's code cannot run here, such as "it needs the CPU feature avx512f". Nothing if
/// it can.
std::optional<std::string> whyNotRunnable(const Artifact &artifact);
/// The same, for an artifact that is known to be for a CPU.
std::optional<std::string> whyNotRunnableOnCpu(const Artifact &artifact);

/// Whose code the artifact holds. An exported or an interpreted model is for neither.
bool isForCpu(const Artifact &artifact);
bool isForGpu(const Artifact &artifact);

/// The tightest limits of a process's cgroups and their ancestors, version 1 or 2.
struct CgroupLimits {
  std::optional<double> processors;
  std::optional<uint64_t> memory;
  /// The limit, less what is in use and cannot be reclaimed.
  std::optional<uint64_t> freeMemory;
};
CgroupLimits readCgroupLimits(const std::string &membership = "/proc/self/cgroup",
                              const std::string &mount = "/sys/fs/cgroup");

} // namespace nc
