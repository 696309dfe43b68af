// A monotonic clock.
#pragma once

#include <chrono>

namespace nc {

inline int64_t nanoseconds() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

inline double secondsSince(int64_t start) {
  return static_cast<double>(nanoseconds() - start) * 1e-9;
}

} // namespace nc
