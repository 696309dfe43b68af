// Turns Ctrl-C, SIGTERM and a lost terminal into a request to stop.
#pragma once

#include <csignal>

namespace nc {

/// The signals are caught while it lives. A second Ctrl-C ends the process at once.
class StopSignal {
public:
  StopSignal();
  ~StopSignal();
  StopSignal(const StopSignal &) = delete;
  StopSignal &operator=(const StopSignal &) = delete;

  /// The number of the first signal, or 0.
  int received() const;

private:
  struct sigaction previous[3];
};

} // namespace nc
