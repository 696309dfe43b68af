// Turns Ctrl-C, SIGTERM and a lost terminal into a request to stop.
#pragma once

#include <csignal>

namespace nc {

/// The signals are caught while it lives, and a process has one at a time. A second Ctrl-C ends the
/// process at once.
class StopSignal {
public:
  explicit StopSignal(bool holdsLauncher = true);
  ~StopSignal();
  StopSignal(const StopSignal &) = delete;
  StopSignal &operator=(const StopSignal &) = delete;

  // Any thread may call these.

  static bool isCaught();
  /// The number of the first signal, or 0.
  static int received();
  /// Counts as a SIGTERM.
  static void request();
  /// From now on, an `mpirun` that sends the signal waits until this ends, or the process does.
  static void holdLauncher();
  /// Lets `mpirun` go on to kill the job.
  static void releaseLauncher();

private:
  struct sigaction previous[3];
};

} // namespace nc
