// What a run shows on standard error: a bar on a terminal, and plain lines elsewhere.
#pragma once

#include <cstdint>
#include <string>

namespace nc {

class Progress {
public:
  struct Scale {
    int64_t firstStep = 0;
    int64_t totalSteps = 1;
    double tokensPerStep = 0;
    double flopsPerStep = 0;
    /// In FLOP/s, or 0 if it is not known.
    double peak = 0;
  };

  explicit Progress(const Scale &scale);
  ~Progress();

  /// `seconds` is the time of this step alone.
  void update(int64_t step, double loss, double seconds);
  /// Prints lines above the bar.
  void print(const std::string &text);

private:
  void eraseBar();

  Scale scale;
  bool onTerminal;
  bool barShown = false;
  int64_t start;
  int64_t lastShown = 0;
  double stepSeconds = 0;
};

/// Such as "1:02:03" or "2:03".
std::string formatDuration(double seconds);

} // namespace nc
