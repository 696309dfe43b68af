#include "harness/train/Progress.h"

#include "harness/data/Text.h"
#include "runtime/support/Clock.h"

#include <algorithm>
#include <cmath>
#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

namespace nc {
namespace {

/// A terminal that has gone must not end the run, so errors are ignored.
void show(const std::string &text) { std::fputs(text.c_str(), stderr); }

size_t terminalWidth() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

} // namespace

std::string formatDuration(double seconds) {
  int64_t whole = std::llround(seconds);
  return whole >= 3600 ? fmt::format("{}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60)
                       : fmt::format("{}:{:02}", whole / 60, whole % 60);
}

Progress::Progress(const Scale &scale)
    : scale(scale), onTerminal(isatty(STDERR_FILENO)), start(nanoseconds()) {}

Progress::~Progress() { eraseBar(); }

void Progress::update(int64_t step, double loss, double seconds) {
  int64_t done = step - scale.firstStep;
  // The first step touches all memory for the first time, so it is left out of the average.
  stepSeconds = done <= 2 ? seconds : 0.9 * stepSeconds + 0.1 * seconds;
  if (done > 1 && step < scale.totalSteps && secondsSince(lastShown) < (onTerminal ? 0.1 : 5))
    return;
  lastShown = nanoseconds();

  std::string line = fmt::format("step {}/{}  loss {:.4f}  {} tokens/s", step, scale.totalSteps,
                                 loss, withCommas(std::llround(scale.tokensPerStep / stepSeconds)));
  if (scale.peak > 0 && scale.flopsPerStep > 0)
    line +=
        fmt::format("  {:.0f}% of f32 peak", 100 * scale.flopsPerStep / stepSeconds / scale.peak);
  double left = static_cast<double>(scale.totalSteps - step) / static_cast<double>(done);
  line += "  " + formatDuration(secondsSince(start) * left) + " left";
  if (!onTerminal)
    return show(line + "\n");

  // A line that wraps could not be redrawn in place.
  size_t width = terminalWidth() - 1;
  if (width >= line.size() + 8) {
    size_t cells = std::min<size_t>(width - line.size() - 4, 30);
    size_t full = cells * step / scale.totalSteps;
    line += "  [" + std::string(full, '#') + std::string(cells - full, '.') + "]";
  }
  show("\r" + line.substr(0, width) + "\x1B[K");
  barShown = true;
}

void Progress::print(const std::string &text) {
  eraseBar();
  show(text + "\n");
}

void Progress::eraseBar() {
  if (!barShown)
    return;
  show("\r\x1B[K");
  barShown = false;
  lastShown = 0;
}

} // namespace nc
