#include "driver/Roofline.h"

namespace nc {

Roofline rooflineOf(const Artifact &artifact, const StepList &block, const Rates &rates) {
  Roofline total;
  for (const Step &step : block.steps) {
    if (const auto *loop = std::get_if<Loop>(&step)) {
      Roofline once = rooflineOf(artifact, loop->body, rates);
      auto trips = static_cast<double>(loop->trips);
      total.computeBound += trips * once.computeBound;
      total.memoryBound += trips * once.memoryBound;
      total.grids += trips * once.grids;
      for (const LoopPort &port : loop->ports)
        if (port.totalOffset)
          total.memoryBound += static_cast<double>(port.buffer.bytes) / rates.bytes;
      continue;
    }
    if (std::holds_alternative<Collective>(step))
      continue;
    const auto &launch = std::get<Launch>(step);
    const Kernel &kernel = artifact.kernels[launch.kernel];
    LaunchEstimate time(kernel, rates);
    (time.compute > time.memory ? total.computeBound : total.memoryBound) += time.seconds();
    total.grids += launch.joinsPrevious ? 0 : static_cast<double>(kernel.phases.size());
  }
  return total;
}

} // namespace nc
