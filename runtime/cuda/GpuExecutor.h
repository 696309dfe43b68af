// What an executor on a GPU adds for callers whose own tensors lie there.
#pragma once

#include "runtime/Executor.h"
#include "runtime/cuda/Driver.h"

namespace nc::cuda {

class GpuExecutor : public Executor {
public:
  /// Where runs are queued.
  virtual Stream queue() const = 0;
  /// Makes the caller's memory on the device the copy of `port`, or with 0 ends that.
  virtual void lend(void *port, Address memory, uint64_t bytes) = 0;
};

} // namespace nc::cuda
