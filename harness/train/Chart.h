// Curves over steps, as SVG.
#pragma once

#include <span>
#include <string>
#include <vector>

namespace nc {

struct Curve {
  struct Point {
    double step;
    double value;
  };

  std::string label;
  /// Curves of one number have one colour in every chart.
  size_t colour = 0;
  /// In the order of their steps.
  std::vector<Point> points;
};

/// A figure with a heading and a legend, or nothing if no value is finite.
std::string drawChart(const std::string &title, std::span<const Curve> curves);

} // namespace nc
