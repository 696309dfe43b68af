// Spreads the work of a capture over several streams, so that the graph has only the edges that
// memory demands. Small kernels then run beside large ones, and one kernel fills another's tail.
#pragma once

#include "runtime/cuda/Driver.h"

#include <array>
#include <functional>
#include <map>
#include <span>
#include <vector>

namespace nc::cuda {

struct Access {
  Address start;
  uint64_t bytes;
  bool writes;
};

class Branches {
public:
  /// Makes the other streams, so it must come before `main` starts to capture.
  explicit Branches(Stream main);

  /// Calls `submit` with a stream that has waited for all earlier work that conflicts.
  void add(std::span<const Access> accesses, const std::function<void(Stream)> &submit);
  /// Makes the main stream wait for everything.
  void join();

private:
  static constexpr size_t Count = 4;
  /// For each branch, how many of its jobs are meant.
  using Clock = std::array<size_t, Count>;

  struct Job {
    Owned<Event> done;
    /// What has ended when this has.
    Clock after;
    size_t number;
  };
  struct Use {
    Clock written{}, read{};
  };

  /// Cuts the range of memory that holds `address` there.
  std::map<Address, Use>::iterator cutAt(Address address);
  size_t choose(const Clock &needed) const;
  Clock clockOf(size_t branch) const;
  Clock wait(size_t branch, const Clock &needed);

  const Driver &driver = Driver::get();
  std::vector<Owned<Stream>> owned;
  std::array<Stream, Count> streams{};
  Owned<Event> fork;
  std::array<std::vector<Job>, Count> jobs;
  size_t added = 0;
  /// Each range reaches to the start of the next.
  std::map<Address, Use> uses{{0, {}}};
};

} // namespace nc::cuda
