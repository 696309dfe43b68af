// Estimates how long work takes, from its amount and a device's rates.
#pragma once

#include "runtime/Rates.h"

namespace nc {

/// In seconds. No kernel reaches these rates, so a real run is slower, unless its tensors stay in
/// a cache.
struct Roofline {
  /// Each launch takes the longer of its arithmetic and its memory traffic. These are the sums over
  /// the launches where the one or the other is longer.
  double computeBound = 0;
  double memoryBound = 0;
  /// How many grids are started.
  double grids = 0;
};

Roofline rooflineOf(const Artifact &artifact, const StepList &block, const Rates &rates);

/// The same for one launch.
struct LaunchEstimate {
  LaunchEstimate(const Kernel &kernel, const Rates &rates)
      : compute(static_cast<double>(kernel.flops) / rates.flopsFor(kernel)),
        memory(static_cast<double>(kernel.bytesMoved) / rates.bytes) {}

  double seconds() const { return compute > memory ? compute : memory; }
  /// Of the peak FLOP/s.
  double shareOfPeak() const { return compute > 0 ? compute / seconds() : 0; }

  double compute, memory;
};

} // namespace nc
