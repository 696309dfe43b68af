#include "harness/commands/StopRelay.h"

#include "harness/train/StopSignal.h"
#include "runtime/support/Clock.h"

#include <algorithm>
#include <condition_variable>
#include <fmt/core.h>
#include <fstream>
#include <utility>

namespace nc {
namespace {

constexpr std::chrono::milliseconds Heartbeat(100);
/// A rank that is silent for so long has died.
constexpr double SilentSeconds = 5;

/// False once the thread must end.
bool awaitBeat(const std::stop_token &end) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(lock, end, Heartbeat, [] { return false; });
  return !end.stop_requested();
}

/// Open MPI 5 names no dead rank once it has been suspended, and drops what the others print.
void reportDead(int64_t rank) {
  std::ofstream(fmt::format("/proc/{}/fd/2", Launcher::findProcess()), std::ios::app)
      << fmt::format("ncc: rank {} does not answer, so the job cannot save\n", rank);
}

void lead(Peers &peers, const std::stop_token &end) {
  std::vector<int64_t> heardAt(peers.ranks);
  for (bool announced = false; awaitBeat(end);) {
    if (!StopSignal::isCaught())
      continue;
    if (!StopSignal::received())
      std::ranges::fill(heardAt, nanoseconds());
    for (int rank : peers.takeNotices()) {
      heardAt[rank] = nanoseconds();
      StopSignal::request();
    }
    if (!announced)
      std::ranges::fill(heardAt, nanoseconds());
    if (auto oldest = std::min_element(heardAt.begin() + 1, heardAt.end());
        secondsSince(*oldest) > SilentSeconds) {
      reportDead(oldest - heardAt.begin());
      return StopSignal::releaseLauncher();
    }
    // The first notice says that rank 0 catches signals, and each later one that it is stopping.
    if (!std::exchange(announced, true) || StopSignal::received())
      for (int rank = 1; rank < peers.ranks; ++rank)
        peers.notify(rank);
  }
}

void follow(Peers &peers, const std::stop_token &end) {
  // A signal that comes before rank 0 catches its own is kept until then.
  size_t notices = 0;
  for (int64_t heardAt = 0; awaitBeat(end);) {
    size_t arrived = peers.takeNotices().size();
    if (notices + arrived == 0)
      continue;
    if (notices == 0)
      StopSignal::holdLauncher();
    notices += arrived;
    if (arrived > 0 || !StopSignal::received())
      heardAt = nanoseconds();
    if (notices > 1)
      StopSignal::request();
    if (secondsSince(heardAt) > SilentSeconds) {
      if (peers.rank == 1)
        reportDead(0);
      break;
    }
    if (StopSignal::received())
      peers.notify(0);
  }
  StopSignal::releaseLauncher();
}

} // namespace

StopRelay::StopRelay(Peers &peers)
    : thread([&peers](const std::stop_token &end) {
        try {
          (peers.rank == 0 ? lead : follow)(peers, end);
        } catch (const std::exception &) {
          // MPI has failed, which the rank's own next message will report.
          StopSignal::releaseLauncher();
        }
      }) {}

} // namespace nc
