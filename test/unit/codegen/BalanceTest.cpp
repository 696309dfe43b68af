// Whether the tasks of a step would keep many threads busy, by counting; nothing is timed.
#include "driver/Driver.h"
#include "driver/Model.h"
#include "runtime/cpu/Waves.h"

#include <gtest/gtest.h>

#include <queue>
#include <span>

namespace nc {
namespace {

/// A launch's cost in multiply-adds, where moving a byte counts as four.
double costOf(const Kernel &kernel) {
  return static_cast<double>(kernel.flops ? kernel.flops : 4 * kernel.bytesMoved);
}

/// The time until the last thread ends, when each takes the next task as it comes free.
double jobTime(const Artifact &artifact, std::span<const Step> launches, int64_t threads) {
  std::priority_queue<double, std::vector<double>, std::greater<>> ends(
      {}, std::vector<double>(threads));
  double last = 0;
  for (const Step &step : launches) {
    const Kernel &kernel = artifact.kernels[std::get<Launch>(step).kernel];
    // A Gram matrix packs first and then multiplies; attention multiplies first and then merges.
    int64_t tasks =
        (kernel.name.starts_with("matmul") ? kernel.phases.back() : kernel.phases.front()).tasks;
    for (int64_t task = 0; task < tasks; ++task) {
      double end = ends.top() + costOf(kernel) / static_cast<double>(tasks);
      ends.pop();
      ends.push(end);
      last = std::max(last, end);
    }
  }
  return last;
}

double timeOf(const Artifact &artifact, std::span<const Step> steps, int64_t threads,
              std::span<const Wave> waves = {}) {
  double total = 0;
  for (size_t index = 0; index < steps.size();) {
    size_t count = 1;
    if (!waves.empty() && waves.front().first == index) {
      count = waves.front().ends.size();
      waves = waves.subspan(1);
    }
    if (const auto *loop = std::get_if<Loop>(&steps[index]))
      total += static_cast<double>(ceilDiv(loop->trips, std::min(loop->teams, threads))) *
               timeOf(artifact, loop->body.steps, std::max<int64_t>(threads / loop->teams, 1));
    else
      total += jobTime(artifact, steps.subspan(index, count), threads);
    index += count;
  }
  return total;
}

TEST(Balance, WorkDividesOverManyThreads) {
  for (std::string workload : {"nano", "d6", "long", "odd"})
    for (int64_t threads : {7, 64}) {
      CompileOptions options;
      options.entries = {"train_step"};
      options.threads = threads;
      options.arch = "znver4";
      Driver driver(options);
      Artifact artifact = driver.compile(*driver.load("bench/workloads/" + workload + ".json"));
      const Entry &entry = artifact.entries.front();
      double alone = timeOf(artifact, entry.body.steps, 1);
      double shared =
          timeOf(artifact, entry.body.steps, threads, findWaves(artifact, entry, threads));
      EXPECT_GT(alone / shared / static_cast<double>(threads), 0.75)
          << workload << " on " << threads;
    }
}

} // namespace
} // namespace nc
