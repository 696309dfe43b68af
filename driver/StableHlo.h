// --target stablehlo: exports entries, and runs them on XLA through the Python package.
#pragma once

#include "driver/Backend.h"
#include "runtime/Executor.h"

namespace nc {

/// Its artifact has one launch for each entry, and as `code` their modules, each ended by a NUL.
std::unique_ptr<Backend> createStableHloBackend(const CompileOptions &options);

/// `device` is "cpu", "gpu" or "tpu", or empty for the one that JAX prefers.
std::unique_ptr<Executor> createXlaExecutor(const Artifact &artifact, const std::string &device);

} // namespace nc
