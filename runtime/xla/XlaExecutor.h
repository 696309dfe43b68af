// Runs exported StableHLO on XLA, through the Python package.
#pragma once

#include "runtime/Executor.h"

namespace nc {

/// `device` is "cpu", "gpu" or "tpu", or empty for the one that JAX prefers.
std::unique_ptr<Executor> createXlaExecutor(const Artifact &artifact, const std::string &device);

} // namespace nc
