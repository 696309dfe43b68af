// Makes a signal to any rank stop the whole job in good order.
#pragma once

#include "runtime/ranks/Peers.h"

#include <thread>

namespace nc {

/// Once rank 0 catches signals, the other ranks tell it of theirs. `mpirun` also sends its
/// signal when a rank has died, and then nothing can be saved. So ranks that are stopping show each
/// other that they live, and one that hears nothing lets `mpirun` go on.
class StopRelay {
public:
  /// It must end before `peers.finish()`.
  explicit StopRelay(Peers &peers);

private:
  std::jthread thread;
};

} // namespace nc
