// The lines of metrics.jsonl.
#pragma once

#include "harness/train/LanguageModel.h"

namespace nc {

/// Numbers by name, in the order in which they are written.
using Scalars = std::vector<std::pair<std::string, double>>;

/// The one scalar that is a timing, and so differs between two runs that are otherwise the same.
constexpr const char *SpeedMetric = "tokens_per_s";

struct StepMetrics {
  int64_t step = 0;
  double loss = 0;
  Scalars scalars;
  std::optional<Evaluation> validation;
};

/// The results of a `train_step` that are logged: those of one element that replace no argument.
class StepScalars {
public:
  explicit StepScalars(const TokenEntry &trainStep);

  /// Of the last run.
  Scalars read() const;

private:
  const TokenEntry &trainStep;
  /// Names in the log, and indices of results.
  std::vector<std::pair<std::string, size_t>> results;
};

/// A line of JSON with its line end. A scalar that is not finite is null.
std::string lineOf(const StepMetrics &metrics);
/// Leaves out a line that a crash has cut off.
std::vector<StepMetrics> readMetrics(const std::string &path);

} // namespace nc
