// Finds neighbouring launches that can share one job of the thread pool.
#pragma once

#include "runtime/format/Artifact.h"

namespace nc {

/// Steps [first, first + ends.size()) of an entry's body: launches of one phase each, none of which
/// writes what another uses.
struct Wave {
  size_t first = 0;
  /// For each launch, the number of tasks up to and including its own.
  std::vector<int64_t> ends;
};

/// In order, each of two or more launches that are too small to fill `threads` alone.
std::vector<Wave> findWaves(const Artifact &artifact, const Entry &entry, int64_t threads);

} // namespace nc
