#include "harness/train/StopSignal.h"

#include "runtime/ranks/Launcher.h"
#include "runtime/support/Clock.h"

#include <atomic>
#include <cerrno>
#include <fcntl.h>
#include <sys/socket.h>

namespace nc {
namespace {

constexpr int Signals[] = {SIGINT, SIGTERM, SIGHUP};

/// Open MPI follows its SIGTERM with SIGKILL: version 4 after a second, and version 5 after a
/// quarter, which no option changes. That is too soon to finish a step and save, and ranks that
/// escaped it would lose MPI with their launcher. So the launcher is suspended in between.
class LauncherPause {
public:
  void allow() {
    if (!launcher) {
      pid_t found = Launcher::findProcess();
      if (!found || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return;
      // However this process ends, the end that closes first makes the kernel signal the other's
      // owner. The launcher is thus never left suspended.
      for (int end : ends) {
        fcntl(end, F_SETSIG, SIGCONT);
        fcntl(end, F_SETFL, O_ASYNC);
      }
      launcher = found;
    }
    state = State::Allowed;
  }

  /// Safe in a signal handler.
  void beginIfSentBy(pid_t sender) {
    State allowed = State::Allowed;
    if (sender != launcher || !state.compare_exchange_strong(allowed, State::Paused))
      return;
    setOwner(launcher);
    kill(launcher, SIGSTOP);
    // Another thread may have ended the pause meanwhile.
    if (state != State::Paused)
      kill(launcher, SIGCONT);
  }

  void end() {
    if (state.exchange(State::Off) != State::Paused)
      return;
    kill(launcher, SIGCONT);
    setOwner(0);
  }

private:
  enum class State : uint8_t { Off, Allowed, Paused };

  void setOwner(pid_t owner) const {
    for (int end : ends)
      fcntl(end, F_SETOWN, owner);
  }

  pid_t launcher = 0;
  int ends[2] = {};
  std::atomic<State> state = State::Off;
};

LauncherPause launcherPause;
std::atomic<bool> caught;
std::atomic<int> firstSignal;
std::atomic<int64_t> firstTime;

bool noteFirst(int number) {
  int64_t never = 0;
  bool isFirst = firstTime.compare_exchange_strong(never, nanoseconds());
  if (isFirst)
    firstSignal = number;
  return isFirst;
}

void handle(int number, siginfo_t *origin, void *) {
  int interrupted = errno;
  launcherPause.beginIfSentBy(origin->si_pid);
  // Sooner, it is a launcher that passes on the signal which the whole process group got.
  if (!noteFirst(number) && number == SIGINT && secondsSince(firstTime) > 0.5) {
    std::signal(SIGINT, SIG_DFL);
    std::raise(SIGINT);
  }
  errno = interrupted;
}

} // namespace

StopSignal::StopSignal(bool holdsLauncher) {
  firstSignal = 0;
  firstTime = 0;
  if (holdsLauncher)
    holdLauncher();
  struct sigaction action{};
  action.sa_sigaction = handle;
  action.sa_flags = SA_RESTART | SA_SIGINFO;
  for (size_t i = 0; i < std::size(Signals); ++i) {
    sigaction(Signals[i], nullptr, &previous[i]);
    bool underNohup = Signals[i] == SIGHUP && previous[i].sa_handler == SIG_IGN;
    if (!underNohup)
      sigaction(Signals[i], &action, nullptr);
  }
  caught = true;
}

StopSignal::~StopSignal() {
  caught = false;
  for (size_t i = 0; i < std::size(Signals); ++i)
    sigaction(Signals[i], &previous[i], nullptr);
  releaseLauncher();
}

bool StopSignal::isCaught() { return caught; }
int StopSignal::received() { return firstSignal; }
void StopSignal::request() { noteFirst(SIGTERM); }
void StopSignal::holdLauncher() { launcherPause.allow(); }
void StopSignal::releaseLauncher() { launcherPause.end(); }

} // namespace nc
