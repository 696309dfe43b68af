// One rank's end of a communicator: the rules that calls must keep, and what the calls compute.
#pragma once

#include "test/ptxsim/nccl/Links.h"
#include "test/ptxsim/nccl/Refusal.h"

#include <deque>
#include <optional>

namespace ptxsim::nccl {

struct Call {
  enum Kind : uint8_t { AllReduce, ReduceScatter, Reduce, AllGather, Broadcast };
  Kind kind;
  uint64_t from, to;
  size_t count;
  int type, op, root;
  Stream *stream;
};

/// A collective is three items of its stream: a copy to the host, a host function that meets the
/// other ranks, and a copy back. So it runs as late as any work, and a missing event shows.
class Communicator {
public:
  Communicator(const std::string &name, int rank, int ranks);

  /// Checks what one rank can tell alone.
  void check(const Call &call) const;
  void enqueue(const std::vector<Call> &group);
  /// Unless it aborts, this finishes what is queued, and checks that no rank has queued more.
  void close(bool aborts);

  /// What went wrong in a stream. Later collectives do nothing.
  std::optional<Refusal> failure;

private:
  /// Empty for a buffer that this rank does not use.
  struct Range {
    uint64_t start, bytes;
    bool overlaps(Range other) const {
      return bytes && other.bytes && start < other.start + other.bytes &&
             other.start < start + bytes;
    }
  };

  struct Queued {
    Call call;
    /// What all ranks must agree on.
    std::string description;
    char *staging;
  };

  Range readBy(const Call &call) const;
  Range writtenBy(const Call &call) const;
  char *stage(size_t bytes);
  void requireAgreement(const std::string &description) const;
  void meet(const Queued &queued) const;
  static void runNext(void *self);

  int rank, ranks;
  Context *context = nullptr;
  std::optional<Links> links;
  /// Collectives run in the order of their calls, whatever their streams.
  Event *previous = nullptr;
  std::deque<Queued> queue;
  /// Freeing would run the streams, so buffers that have become too small stay.
  std::vector<void *> stagings;
  size_t stagingBytes = 0;
};

} // namespace ptxsim::nccl
