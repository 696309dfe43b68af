#include "runtime/cpu/ThreadPool.h"

#include "runtime/Machine.h"
#include "runtime/support/Clock.h"
#include "runtime/support/Error.h"

#include <climits>
#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>
#include <system_error>
#include <unistd.h>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace nc {
namespace {

#if defined(__x86_64__)
constexpr uint64_t FlushBits = 0x8040;
uint64_t readFloatMode() { return _mm_getcsr(); }
void writeFloatMode(uint64_t mode) { _mm_setcsr(mode); }
void relax() { _mm_pause(); }
#else
constexpr uint64_t FlushBits = 1 << 24;
uint64_t readFloatMode() {
  uint64_t mode;
  asm volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
void writeFloatMode(uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }
void relax() { asm volatile("yield"); }
#endif

/// Waking a thread takes tens of microseconds, so a wait that is likely to be short spins.
constexpr int64_t SpinNanoseconds = 1'000'000;
/// After this long, a spinning thread offers its processor to any other that wants it.
constexpr int64_t YieldNanoseconds = 20'000;

/// Returns once `word` differs from `seen`. Whoever changes it must then call `wake`.
void awaitChange(std::atomic<uint32_t> &word, uint32_t seen, std::atomic<uint32_t> &sleepers,
                 int64_t spin, const std::atomic<bool> &resting) {
  for (int64_t start = nanoseconds(), waited = 0; waited <= spin; waited = nanoseconds() - start) {
    for (int i = 0; i < 16; ++i) {
      if (word.load(std::memory_order_acquire) != seen)
        return;
      relax();
    }
    if (resting.load(std::memory_order_relaxed))
      break;
    if (waited > YieldNanoseconds)
      sched_yield();
  }
  // Either `wake` sees this count, or the load below sees the change: both are sequentially
  // consistent.
  ++sleepers;
  while (word.load() == seen)
    syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, seen, nullptr, nullptr, 0);
  --sleepers;
}

void wake(std::atomic<uint32_t> &word, const std::atomic<uint32_t> &sleepers, uint32_t count) {
  if (sleepers.load() > 0)
    syscall(SYS_futex, &word, FUTEX_WAKE_PRIVATE, count, nullptr, nullptr, 0);
}

} // namespace

void Crew::runErased(uint32_t count, int thread, const void *context, Function function) {
  jobCount = count;
  jobContext = context;
  jobFunction = function;
  unfinished.store(count, std::memory_order_relaxed);
  unclaimed.store(count, std::memory_order_release);
  resting.store(false, std::memory_order_relaxed);
  ++signal;
  if (count > 1)
    wake(signal, sleepingHelpers, count - 1);
  drain(thread);
  while (uint32_t left = unfinished.load(std::memory_order_acquire))
    awaitChange(unfinished, left, sleepingLeaders, spin, resting);
}

void Crew::drain(int thread) {
  // Unreported claims keep the job live, so all that this loop takes belong to one job.
  uint32_t done = 0;
  for (int64_t left; (left = unclaimed.fetch_sub(1, std::memory_order_acquire)) > 0; ++done)
    jobFunction(jobContext, jobCount - left, thread);
  if (done > 0 && unfinished.fetch_sub(done) == done)
    wake(unfinished, sleepingLeaders, 1);
}

void Crew::serve(int thread) {
  while (true) {
    uint32_t seen = signal.load();
    if (dismissed.load())
      return;
    drain(thread);
    awaitChange(signal, seen, sleepingHelpers, spin, resting);
  }
}

void Crew::dismiss() {
  dismissed = true;
  ++signal;
  wake(signal, sleepingHelpers, INT_MAX);
}

void Crew::open(int64_t spinNanoseconds) {
  spin = spinNanoseconds;
  dismissed = false;
}

FlushDenormals::FlushDenormals() : saved(readFloatMode()) { writeFloatMode(saved | FlushBits); }
FlushDenormals::~FlushDenormals() { writeFloatMode(saved); }

ThreadPool::ThreadPool(int threads) : spin(threads > defaultThreadCount() ? 0 : SpinNanoseconds) {
  everyone.open(spin);
  try {
    for (int thread = 1; thread < threads; ++thread)
      workers.emplace_back([this, thread] {
        FlushDenormals flush;
        everyone.serve(thread);
      });
  } catch (const std::system_error &error) {
    stop();
    throw Error("cannot start " + std::to_string(threads) + " threads: " + error.what());
  }
}

ThreadPool::~ThreadPool() { stop(); }

void ThreadPool::stop() {
  everyone.dismiss();
  for (std::thread &worker : workers)
    worker.join();
}

} // namespace nc
