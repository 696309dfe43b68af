// What `mpirun` has told this process. Asking does not load MPI.
#pragma once

#include <cstdint>
#include <sys/types.h>

namespace nc {

struct Launcher {
  /// One rank of one, where there is no launcher.
  static Launcher fromEnvironment();
  /// `mpirun`, or its daemon on this host. 0 if neither has started this process.
  static pid_t findProcess();
  /// Whether the user has told Open MPI where to place ranks. Version 5 shows that only on the host
  /// of `mpirun`.
  static bool isBindingChosen();

  /// Throws if another launcher has started several processes, which would each work alone.
  void refuseOthers() const;
  /// This rank's share of the host's processors. Open MPI may have bound the rank to fewer, which
  /// this undoes unless `keepsBinding`.
  int64_t claimProcessors(bool keepsBinding) const;

  int rank = 0;
  int ranks = 1;
  /// Among the ranks on this host.
  int localRank = 0;
  int localRanks = 1;
};

} // namespace nc
