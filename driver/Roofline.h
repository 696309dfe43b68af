// Estimates how long an entry takes on a GPU, from its work and the GPU's published rates.
#pragma once

#include "runtime/format/Artifact.h"

namespace nc {

struct GpuRates {
  const char *name;
  /// Each a second. The FLOPs are dense ones.
  double tensorFlops, plainFlops, bytes;
};

/// The SXM parts with 80 GB.
constexpr GpuRates RooflineGpus[] = {{"A100", 312e12, 19.5e12, 2.039e12},
                                     {"H100", 989e12, 67e12, 3.35e12}};

/// In seconds. No kernel reaches these rates, so a real run is slower, unless its tensors stay in
/// the L2 cache.
struct Roofline {
  /// Each launch takes the longer of its arithmetic and its memory traffic. These are the sums over
  /// the launches where the one or the other is longer.
  double computeBound = 0;
  double memoryBound = 0;
  /// How many grids are started.
  double grids = 0;
};

Roofline rooflineOf(const Artifact &artifact, const StepList &block, const GpuRates &gpu);

} // namespace nc
