// What devices can do at most, on paper.
#pragma once

#include "runtime/format/Artifact.h"

namespace nc {

struct Rates {
  std::string name;
  /// Each a second. The FLOPs are dense ones.
  double tensorFlops = 0, plainFlops = 0, bytes = 0;

  /// Those of the units that the kernel multiplies on.
  double flopsFor(const Kernel &kernel) const {
    return kernel.tensorCores ? tensorFlops : plainFlops;
  }
};

/// The published rates of a well-known GPU of this architecture.
Rates gpuRates(std::string_view arch);
/// Whether the artifact is for a GPU with bf16 tensor cores, and computes in f32.
bool leavesTensorCoresIdle(const Artifact &artifact);

/// The same for a GPU's artifact. For a CPU's, the f32 rates of a typical core, times its threads.
Rates nominalRates(const Artifact &artifact);

} // namespace nc
