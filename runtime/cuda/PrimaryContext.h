// Keeps the context that ncc works in apart from the caller's.
#pragma once

#include "runtime/cuda/GpuExecutor.h"

#include <functional>

namespace nc::cuda {

/// The device's primary context is current while the executor is made, called and destroyed, on any
/// thread. In between, and after an error, each thread's stack of contexts is as the caller left
/// it.
std::unique_ptr<Executor>
inPrimaryContext(int device, const std::function<std::unique_ptr<GpuExecutor>()> &make);

/// Does the work in that context, which some executor must be keeping alive.
void withPrimaryContext(int device, const std::function<void()> &work);

} // namespace nc::cuda
