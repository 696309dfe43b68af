// Collectives on tensors in a GPU's memory.
#pragma once

#include "runtime/ranks/Nccl.h"

#include <map>

namespace nc::cuda {

/// Exchanges have a stream of their own, so that they run beside the kernels between their start
/// and their wait. They are never captured in a graph: NCCL would then need every rank to capture
/// at the same moments, and ranks have programs and arenas of their own.
class GpuExchanges {
public:
  /// Kernels are queued on `kernels`, whose context must be current in every call.
  GpuExchanges(int rank, int ranks, const ShareText &share, Stream kernels);

  /// Queues the start of an exchange, or makes the kernels wait for one.
  void run(const Collective &step, const std::function<Address(const BufferRef &)> &resolve);
  /// Returns once the kernels' stream is empty, or throws if an exchange has failed.
  void drain() const;

private:
  void start(Collective::Kind kind, const Transfer &transfer, Address from, Address to);
  void countCall();

  const Driver &driver = Driver::get();
  Stream kernels;
  Owned<Stream> stream;
  /// By number. Each marks that an exchange's inputs are complete, and then that its results are.
  std::map<uint32_t, Owned<Event>> events;
  Communicator communicator;
  int callsInGroup = 0;
};

} // namespace nc::cuda
