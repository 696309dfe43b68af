#include "runtime/Profile.h"

#include "runtime/Machine.h"
#include "runtime/cpu/Peak.h"

#include <algorithm>

namespace nc {

void Profile::attach(const Artifact &profiled, int threads) {
  artifact = &profiled;
  if (isForGpu(profiled)) {
    rates = gpuRates(profiled.arch);
  } else {
    double flops = measurePeakFlops(threads);
    rates = {"", flops, flops};
  }
  names = {"(zeroing totals)", "(summing totals)", "(exchanges with other ranks)"};
  for (const Kernel &kernel : profiled.kernels)
    for (size_t phase = 0; phase < kernel.phases.size(); ++phase)
      names.push_back(kernel.name + (kernel.phases.size() > 1 ? "/" + std::to_string(phase) : ""));
  logs.resize(threads);
  clear();
}

void Profile::clear() {
  wall = 0;
  for (Log &log : logs)
    log = {std::vector<Counters>(names.size()), {}};
}

std::string Profile::nameOf(uint32_t activity) const { return names[activity]; }

void Profile::addWork(int thread, uint32_t activity, int64_t begin, int64_t end) {
  Log &log = logs[thread];
  log.counters[activity].busy += end - begin;
  if (!tracing)
    return;
  // Tasks of one phase that follow each other closely make one span.
  if (!log.spans.empty() && log.spans.back().activity == activity &&
      begin - log.spans.back().end < 1000)
    log.spans.back().end = end;
  else
    log.spans.push_back({activity, begin, end});
}

void Profile::addJob(int thread, uint32_t activity, int64_t threadTime, uint64_t bytes) {
  Counters &counters = logs[thread].counters[activity];
  ++counters.jobs;
  counters.bytes += bytes;
  counters.held += threadTime;
}

Profile::Row Profile::rowOf(std::string name, uint32_t firstActivity, size_t activities) const {
  Row row{.name = std::move(name), .phaseSeconds = std::vector<double>(activities)};
  double unit = 1e-9 / threads();
  for (const Log &log : logs) {
    for (size_t i = 0; i < activities; ++i) {
      const Counters &counters = log.counters[firstActivity + i];
      row.launches += i == 0 ? counters.jobs : 0;
      row.bytes += static_cast<double>(counters.bytes);
      row.phaseSeconds[i] += static_cast<double>(counters.held) * unit;
      row.seconds += static_cast<double>(counters.held) * unit;
      row.waitingSeconds += static_cast<double>(counters.held - counters.busy) * unit;
    }
  }
  return row;
}

std::vector<Profile::Row> Profile::rows() const {
  std::vector<Row> rows;
  uint32_t activity = 0;
  for (; activity < FirstPhase; ++activity)
    rows.push_back(rowOf(names[activity], activity, 1));
  for (const Kernel &kernel : artifact->kernels) {
    Row &row = rows.emplace_back(rowOf(kernel.name, activity, kernel.phases.size()));
    row.flops = static_cast<double>(kernel.flops) * static_cast<double>(row.launches);
    row.bytes = static_cast<double>(kernel.bytesMoved) * static_cast<double>(row.launches);
    row.shareOfPeak = row.seconds > 0 ? row.flops / row.seconds / rates.flopsFor(kernel) : 0;
    row.schedule = kernel.schedule;
    activity += kernel.phases.size();
  }
  std::erase_if(rows, [](const Row &row) { return row.launches == 0; });

  double idle = static_cast<double>(wall) * 1e-9;
  for (const Row &row : rows)
    idle -= row.seconds;
  idle = std::max(idle, 0.0);
  rows.push_back({.name = "(idle between kernels)", .seconds = idle, .waitingSeconds = idle});
  std::ranges::sort(rows, std::greater<>(), &Row::seconds);
  return rows;
}

} // namespace nc
