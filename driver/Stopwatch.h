// Where the time of a compile went, for --timing.
#pragma once

#include "llvm/Support/FormatVariadic.h"

#include <chrono>
#include <string>

namespace nc {

class Stopwatch {
public:
  /// Books the time since the last lap to `stage`.
  void lap(llvm::StringRef stage) {
    double now = seconds();
    lines += llvm::formatv("{0,9:f1} ms  {1}\n", (now - booked) * 1e3, stage);
    booked = now;
  }

  double seconds() const { return std::chrono::duration<double>(Clock::now() - start).count(); }

  std::string table() const {
    return llvm::formatv("{0}{1,9:f1} ms  total\n", lines, booked * 1e3);
  }

private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start = Clock::now();
  double booked = 0;
  std::string lines;
};

} // namespace nc
