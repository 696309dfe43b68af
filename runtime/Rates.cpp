#include "runtime/Rates.h"

#include "runtime/Machine.h"

#include <algorithm>

namespace nc {

constexpr double CoreHertz = 3e9;
constexpr double CoreBytesPerSecond = 20e9;

Rates gpuRates(std::string_view arch) {
  if (arch == "sm_75")
    return {"T4", 65e12, 8.1e12, 0.32e12};
  if (arch == "sm_86")
    return {"RTX 3090", 71e12, 35.6e12, 0.936e12};
  if (arch == "sm_89")
    return {"RTX 4090", 165e12, 82.6e12, 1.008e12};
  if (arch == "sm_100")
    return {"B200", 2250e12, 75e12, 7.7e12};
  if (arch == "sm_120")
    return {"RTX 5090", 209.5e12, 104.8e12, 1.792e12};
  // The SXM parts with 80 GB.
  return arch == "sm_80" ? Rates{"A100", 312e12, 19.5e12, 2.039e12}
                         : Rates{"H100", 989e12, 67e12, 3.35e12};
}

bool leavesTensorCoresIdle(const Artifact &artifact) {
  return isForGpu(artifact) && artifact.arch != "sm_75" &&
         std::ranges::none_of(artifact.kernels, &Kernel::tensorCores);
}

Rates nominalRates(const Artifact &artifact) {
  if (isForGpu(artifact))
    return gpuRates(artifact.arch);
  // Two multiply-adds a cycle, or NEON's four of half the width.
  int flopsPerCycle = std::ranges::count(artifact.features, "avx512f") ? 64 : 32;
  auto cores = static_cast<double>(artifact.threads);
  double flops = cores * CoreHertz * flopsPerCycle;
  return {std::to_string(artifact.threads) + (cores > 1 ? " cores" : " core") + " at 3 GHz", flops,
          flops, cores * CoreBytesPerSecond};
}

} // namespace nc
