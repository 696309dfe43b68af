// Threads that share out the tasks of one job after another.
#pragma once

#include <atomic>
#include <cstdint>
#include <thread>
#include <vector>

namespace nc {

/// One leader, who posts jobs and works on them, and any number of helpers. A job ends when its
/// tasks are done, not when every helper has seen it, so a helper without a processor delays
/// nobody.
class Crew {
public:
  /// Calls `work(claim, thread)` for each claim in [0, count), handed out in order. `thread` is the
  /// number that the calling thread passed to `run` or `serve`. `work` must not throw.
  template <typename Work> void run(uint32_t count, int thread, const Work &work) {
    runErased(count, thread, &work, [](const void *context, uint32_t claim, int caller) {
      (*static_cast<const Work *>(context))(claim, caller);
    });
  }

  /// Helps until the crew is dismissed.
  void serve(int thread);
  void dismiss();
  /// Helpers sleep at once, until the next job.
  void rest() { resting = true; }
  /// Readies the crew, while nobody serves it. Helpers sleep after `spinNanoseconds` without work.
  void open(int64_t spinNanoseconds);

private:
  using Function = void (*)(const void *context, uint32_t claim, int thread);
  void runErased(uint32_t count, int thread, const void *context, Function function);
  void drain(int thread);

  /// Counts down, past zero. One subtraction both claims a task and proves that the job is live, so
  /// the fields beside it may be read only after a claim.
  alignas(128) std::atomic<int64_t> unclaimed{0};
  uint32_t jobCount = 0;
  const void *jobContext = nullptr;
  Function jobFunction = nullptr;

  alignas(128) std::atomic<uint32_t> unfinished{0};
  std::atomic<uint32_t> sleepingLeaders{0};

  /// Changes with each job, and on dismissal.
  alignas(128) std::atomic<uint32_t> signal{0};
  std::atomic<uint32_t> sleepingHelpers{0};
  std::atomic<bool> dismissed{false};
  std::atomic<bool> resting{false};
  int64_t spin = 0;
};

/// While it lives, this thread reads and writes denormal floats as zero.
class FlushDenormals {
public:
  FlushDenormals();
  ~FlushDenormals();
  FlushDenormals(const FlushDenormals &) = delete;
  FlushDenormals &operator=(const FlushDenormals &) = delete;

private:
  uint64_t saved;
};

/// A crew whose helpers are threads 1 to `size() - 1`. The caller is thread 0, and leads.
class ThreadPool {
public:
  explicit ThreadPool(int threads);
  ~ThreadPool();

  int size() const { return static_cast<int>(workers.size()) + 1; }
  Crew &crew() { return everyone; }
  int64_t spinNanoseconds() const { return spin; }

private:
  void stop();

  Crew everyone;
  int64_t spin;
  std::vector<std::thread> workers;
};

} // namespace nc
