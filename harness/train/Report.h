// A training run, or several side by side, as one self-contained web page.
#pragma once

#include "harness/train/Metrics.h"

#include <map>

namespace nc {

struct RunReport {
  std::string title;
  /// Labels and values.
  std::vector<std::pair<std::string, std::string>> facts;
  std::string config;
  /// By step.
  std::map<int64_t, std::string> samples;
};

std::string renderReport(const RunReport &report, std::span<const StepMetrics> metrics);

struct ComparedRun {
  std::string name;
  std::vector<StepMetrics> metrics;
  /// Values as text, by key.
  std::map<std::string, std::string> config;
};

/// A chart for each metric with a curve for each run, and the keys in which their configs differ.
/// Each run must have a line of metrics.
std::string renderComparison(std::span<const ComparedRun> runs);

} // namespace nc
