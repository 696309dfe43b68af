// Runs a command under `mpirun`.
#pragma once

#include "harness/commands/Commands.h"

namespace nc {

/// Calls `command` on rank 0, with a loader whose model runs on all ranks. The others load their
/// parts of it and follow. Without a launcher this is a plain call. Unless `threadsGiven`, it sets
/// `request.threads` to the rank's share of its host.
void runAsJob(const ModelLoader &loader, ModelRequest &request, bool threadsGiven,
              const CpuOptions &options, const std::function<void(const ModelLoader &)> &command);

} // namespace nc
