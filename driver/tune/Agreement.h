// Whether another schedule gives a step's numbers.
//
// A schedule may change the order of sums, and a step may amplify that: an optimizer divides by a
// gradient's size, and bf16 rounds one way or the other. So no fixed tolerance serves. Instead the
// first schedules run again on arguments that are off by one rounding, and how far that moves each
// result says how far another schedule may move it.
#pragma once

#include "driver/tune/Trial.h"

namespace nc {

class Agreement {
public:
  /// The steps that the constructor runs.
  static constexpr int Steps = 3;

  /// Takes the session's arguments as they are, and the results that `entry` gives for them.
  /// `rounding` is the relative error of one operand of a matmul.
  Agreement(Session &session, const Entry &entry, double rounding);

  /// Runs an entry of the same signature on those arguments. Gives the first result that is off.
  std::optional<std::string> findWrongResult(Session &session, const Entry &entry) const;

  /// A result that is not finite, with which nothing can be compared.
  const std::optional<std::string> &undefinedResult() const { return undefined; }

private:
  /// Each result, less the argument that it replaces. Each f32 parameter and input is first
  /// multiplied by a random number within `noise` of 1.
  std::vector<std::vector<float>> changesOf(Session &session, const Entry &entry, double noise,
                                            uint64_t seed) const;

  std::vector<HostTensor> arguments;
  std::vector<std::vector<float>> expected;
  /// Of the Euclidean distance, for each result.
  std::vector<double> tolerances;
  std::optional<std::string> undefined;
};

} // namespace nc
