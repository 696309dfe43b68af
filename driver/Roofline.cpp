#include "driver/Roofline.h"

namespace nc {

Roofline rooflineOf(const Artifact &artifact, const StepList &block, const GpuRates &gpu) {
  Roofline total;
  for (const Step &step : block.steps) {
    if (const auto *loop = std::get_if<Loop>(&step)) {
      Roofline once = rooflineOf(artifact, loop->body, gpu);
      auto trips = static_cast<double>(loop->trips);
      total.computeBound += trips * once.computeBound;
      total.memoryBound += trips * once.memoryBound;
      total.grids += trips * once.grids;
      for (const LoopPort &port : loop->ports)
        if (port.totalOffset)
          total.memoryBound += static_cast<double>(port.buffer.bytes) / gpu.bytes;
      continue;
    }
    if (std::holds_alternative<Collective>(step))
      continue;
    const auto &launch = std::get<Launch>(step);
    const Kernel &kernel = artifact.kernels[launch.kernel];
    double compute =
        static_cast<double>(kernel.flops) / (kernel.tensorCores ? gpu.tensorFlops : gpu.plainFlops);
    double memory = static_cast<double>(kernel.bytesMoved) / gpu.bytes;
    (compute > memory ? total.computeBound : total.memoryBound) += std::max(compute, memory);
    total.grids += launch.joinsPrevious ? 0 : static_cast<double>(kernel.phases.size());
  }
  return total;
}

} // namespace nc
