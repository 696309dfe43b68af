#include "harness/StopSignal.h"

#include "runtime/Clock.h"

#include <atomic>

namespace nc {
namespace {

constexpr int Signals[] = {SIGINT, SIGTERM, SIGHUP};

std::atomic<int> firstSignal;
std::atomic<int64_t> firstTime;

void note(int number) {
  int64_t never = 0;
  if (firstTime.compare_exchange_strong(never, nanoseconds())) {
    firstSignal = number;
  } else if (number == SIGINT && secondsSince(firstTime) > 0.5) {
    // Sooner, it is a launcher that passes on the signal which the whole process group got.
    std::signal(SIGINT, SIG_DFL);
    std::raise(SIGINT);
  }
}

} // namespace

StopSignal::StopSignal() {
  firstSignal = 0;
  firstTime = 0;
  struct sigaction action{};
  action.sa_handler = note;
  action.sa_flags = SA_RESTART;
  for (size_t i = 0; i < std::size(Signals); ++i) {
    sigaction(Signals[i], nullptr, &previous[i]);
    bool underNohup = Signals[i] == SIGHUP && previous[i].sa_handler == SIG_IGN;
    if (!underNohup)
      sigaction(Signals[i], &action, nullptr);
  }
}

StopSignal::~StopSignal() {
  for (size_t i = 0; i < std::size(Signals); ++i)
    sigaction(Signals[i], &previous[i], nullptr);
}

int StopSignal::received() const { return firstSignal; }

} // namespace nc
