// What `mpirun` has told this process. Asking does not load MPI.
#pragma once

#include <cstdint>

namespace nc {

struct Launcher {
  /// One rank of one, where there is no launcher.
  static Launcher fromEnvironment();

  /// This rank's share of the host's processors. Unless the user has asked for a binding, Open MPI
  /// may have bound the rank to fewer, which this undoes.
  int64_t claimProcessors() const;

  int rank = 0;
  int ranks = 1;
  /// Among the ranks on this host.
  int localRank = 0;
  int localRanks = 1;
  /// Set under a launcher of several processes that is not Open MPI's.
  bool foreign = false;
};

} // namespace nc
