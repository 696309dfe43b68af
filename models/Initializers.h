// The distributions that parameters start from.
#pragma once

#include "frontend/Tensor.h"

namespace nc::trace {

struct Initializer {
  enum class Kind { Constant, Ramp, Uniform, Normal, TruncatedNormal };

  static Initializer constant(double value) { return {Kind::Constant, value, 0}; }
  /// Even steps along the first axis. A single element is `first`.
  static Initializer ramp(double first, double last) { return {Kind::Ramp, first, last - first}; }
  static Initializer uniform(double low, double high) { return {Kind::Uniform, low, high - low}; }
  static Initializer normal(double deviation) { return {Kind::Normal, 0, deviation}; }
  /// A normal that is cut at two deviations, and then widened to have `deviation`.
  static Initializer truncatedNormal(double deviation) {
    return {Kind::TruncatedNormal, 0, deviation};
  }

  /// Draws with different values of `index` are independent.
  Tensor draw(Sizes shape, Tensor seed, int64_t index) const;

  Kind kind;
  double offset, scale;
};

} // namespace nc::trace
