// A training run as one self-contained web page.
#pragma once

#include "harness/train/RunFolder.h"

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

} // namespace nc
