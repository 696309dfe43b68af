// The table of the targets whose artifacts the runtime executes.
#include "runtime/Executor.h"
#include "runtime/Machine.h"
#include "runtime/cuda/Device.h"
#include "runtime/support/Error.h"

#include <algorithm>

namespace nc {
namespace {

struct Platform {
  std::string_view target;
  bool isGpu;
  std::optional<std::string> (*whyNotRunnable)(const Artifact &);
  std::unique_ptr<Executor> (*createExecutor)(const Artifact &, const CpuOptions &);
};

constexpr Platform Platforms[] = {{"cpu", false, whyNotRunnableOnCpu, createCpuExecutor},
                                  {"cuda", true, cuda::whyNotRunnable, cuda::createExecutor}};

const Platform *platformOf(const Artifact &artifact) {
  const auto *found = std::ranges::find(Platforms, artifact.target, &Platform::target);
  return found == std::end(Platforms) ? nullptr : found;
}

} // namespace

bool isForCpu(const Artifact &artifact) {
  const Platform *platform = platformOf(artifact);
  return platform && !platform->isGpu;
}

bool isForGpu(const Artifact &artifact) {
  const Platform *platform = platformOf(artifact);
  return platform && platform->isGpu;
}

std::optional<std::string> whyNotRunnable(const Artifact &artifact) {
  if (const Platform *platform = platformOf(artifact))
    return platform->whyNotRunnable(artifact);
  return "it is compiled for the target '" + artifact.target + "'";
}

std::unique_ptr<Executor> createExecutor(const Artifact &artifact, const CpuOptions &options) {
  if (const Platform *platform = platformOf(artifact))
    return platform->createExecutor(artifact, options);
  throw Error("the model cannot run here: " + whyNotRunnable(artifact).value_or(""));
}

} // namespace nc
