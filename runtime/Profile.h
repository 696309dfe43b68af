// Where an executor spends its time.
#pragma once

#include "runtime/Rates.h"

namespace nc {

/// An activity is one phase of a kernel, the runtime's own work on a loop's totals, or the part of
/// an exchange with other ranks that no kernel hides.
class Profile {
public:
  /// A kernel, or work of the runtime. Times are summed over threads and divided by their number,
  /// so all rows add up to the wall time, even where teams run different kernels side by side.
  struct Row {
    std::string name;
    uint64_t launches = 0;
    double seconds = 0;
    /// The part of `seconds` for which threads of the team had no task.
    double waitingSeconds = 0;
    std::vector<double> phaseSeconds;
    double flops = 0;
    double bytes = 0;
    /// Of the peak FLOP/s: a CPU's measured one in f32, or a GPU's published one.
    double shareOfPeak = 0;
    std::string schedule;
  };

  struct Span {
    uint32_t activity;
    int64_t begin;
    int64_t end;
  };

  /// Over all runs since the last `clear`, slowest first.
  std::vector<Row> rows() const;
  void clear();
  /// What `shareOfPeak` is a share of.
  const Rates &peak() const { return rates; }

  /// Keeps each thread's spans of work too, which allocates.
  void setTracing(bool on) { tracing = on; }
  const std::vector<Span> &spans(int thread) const { return logs[thread].spans; }
  int threads() const { return static_cast<int>(logs.size()); }
  std::string nameOf(uint32_t activity) const;

  // What the executor calls. Each thread writes only its own log. Times are in nanoseconds.
  static constexpr uint32_t ZeroTotals = 0;
  static constexpr uint32_t SumTotals = 1;
  static constexpr uint32_t Exchanges = 2;
  static constexpr uint32_t FirstPhase = 3;
  void attach(const Artifact &artifact, int threads);
  void addWork(int thread, uint32_t activity, int64_t begin, int64_t end);
  /// `threadTime` is the wall time times the threads of the team.
  void addJob(int thread, uint32_t activity, int64_t threadTime, uint64_t bytes);
  void addRun(int64_t wallTime) { wall += wallTime; }

private:
  struct Counters {
    uint64_t jobs = 0;
    uint64_t bytes = 0;
    int64_t held = 0;
    int64_t busy = 0;
  };
  struct alignas(128) Log {
    std::vector<Counters> counters;
    std::vector<Span> spans;
  };
  Row rowOf(std::string name, uint32_t firstActivity, size_t activities) const;

  const Artifact *artifact = nullptr;
  Rates rates;
  std::vector<std::string> names;
  std::vector<Log> logs;
  int64_t wall = 0;
  bool tracing = false;
};

} // namespace nc
