// Collectives on tensors in the host's memory.
#pragma once

#include "runtime/format/Artifact.h"
#include "runtime/ranks/Peers.h"

#include <functional>
#include <map>

namespace nc {

/// Each part goes straight to the rank that needs it, and summands are added in the order of their
/// ranks. MPI's own reductions choose an order by the network, so their bits would depend on how
/// the ranks are spread over hosts.
class HostExchanges {
public:
  explicit HostExchanges(Peers &peers) : peers(peers) {}

  /// The memory that summands land in.
  static uint64_t bytesFor(const Artifact &artifact, const StepList &block);

  /// Starts an exchange, or waits for one.
  void run(const Collective &step, const std::function<char *(const BufferRef &)> &resolve);
  /// Keeps what has been started moving. Call it between kernels.
  void poll();

private:
  struct Addition {
    char *sum;
    const char *term;
    uint64_t bytes;
    ElementType type;
  };

  struct Exchange {
    Peers::Requests requests;
    std::vector<Addition> additions;
    std::vector<char> landing;
  };

  void startSum(const Transfer &transfer, const char *from, char *to, Exchange &exchange,
                char *&landing);
  void startGather(const Transfer &transfer, const char *from, char *to, Exchange &exchange);

  Peers &peers;
  std::map<uint32_t, Exchange> exchanges;
  int64_t polledAt = 0;
};

} // namespace nc
