#include "harness/train/Chart.h"

#include "harness/data/Text.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <fmt/core.h>

namespace nc {
namespace {

using Point = Curve::Point;

constexpr std::array Colours = {"#3b7dd8", "#d9730d", "#2f9e6e", "#c2459c",
                                "#8c6bd9", "#a39000", "#1a9fb5", "#d8453b"};
constexpr size_t MostPoints = 1000, MostDots = 50;

/// The means of runs of finite points, so that the page stays small however long the run.
std::vector<Point> thinned(std::vector<Point> all) {
  std::erase_if(all, [](Point point) { return !std::isfinite(static_cast<float>(point.value)); });
  size_t run = all.size() / MostPoints + 1;
  std::vector<Point> means;
  for (size_t first = 0; first < all.size(); first += run) {
    std::span part = std::span(all).subspan(first, std::min(run, all.size() - first));
    Point &mean = means.emplace_back();
    for (Point point : part) {
      mean.step += point.step / static_cast<double>(part.size());
      mean.value += point.value / static_cast<double>(part.size());
    }
  }
  return means;
}

/// 1, 2 or 5 times a power of ten, of which a handful cover `span`.
double tickFor(double span) {
  double power = std::pow(10, std::floor(std::log10(span / 4)));
  for (double factor : {5, 2})
    if (factor * power <= span / 4)
      return factor * power;
  return power;
}

/// Places points in the picture.
struct Axes {
  Axes(double least, double most, double steps) : steps(steps) {
    double span = std::max(most - least, 1e-3 * std::abs(most));
    tick = tickFor(span > 1e-45 ? span : 1);
    low = std::floor(least / tick) * tick;
    ticks = static_cast<int>((most - low) / tick) + 1;
  }

  double x(double step) const { return 76 + 694 * step / steps; }
  double y(double value) const { return 250 - 240 * (value - low) / (ticks * tick); }

  std::string draw() const {
    std::string svg;
    for (int i = 0; i <= ticks; ++i)
      svg += fmt::format(R"(<line x1="76" x2="770" y1="{0:.1f}" y2="{0:.1f}"/>)"
                         R"(<text x="68" y="{0:.1f}" dy="4" text-anchor="end">{1:.6g}</text>)",
                         y(low + i * tick), (std::round(low / tick) + i) * tick);
    double stepTick = std::max(tickFor(steps), 1.0);
    for (int i = 0; i * stepTick <= steps; ++i)
      svg += fmt::format(R"(<text x="{:.1f}" y="270" text-anchor="middle">{}</text>)",
                         x(i * stepTick), withCommas(std::llround(i * stepTick)));
    return svg + R"(<text x="423" y="290" text-anchor="middle">step</text>)";
  }

  double steps, tick, low;
  int ticks;
};

std::string drawCurve(const Curve &curve, const Axes &axes) {
  const char *colour = Colours[curve.colour % Colours.size()];
  std::string svg = fmt::format(R"(<polyline stroke="{}" points=")", colour);
  for (Point point : curve.points)
    svg += fmt::format("{:.1f},{:.1f} ", axes.x(point.step), axes.y(point.value));
  svg += "\"/>";
  if (curve.points.size() <= MostDots)
    for (Point point : curve.points)
      svg += fmt::format(R"(<circle cx="{:.1f}" cy="{:.1f}" r="3" fill="{}"/>)", axes.x(point.step),
                         axes.y(point.value), colour);
  return svg;
}

} // namespace

std::string drawChart(const std::string &title, std::span<const Curve> curves) {
  std::vector<Curve> shown;
  double least = INFINITY, most = -least, steps = 1;
  for (const Curve &curve : curves) {
    std::vector<Point> points = thinned(curve.points);
    if (points.empty())
      continue;
    for (Point point : points) {
      least = std::min(least, point.value);
      most = std::max(most, point.value);
    }
    steps = std::max(steps, std::ranges::max(curve.points, {}, &Point::step).step);
    shown.push_back({curve.label, curve.colour, std::move(points)});
  }
  if (shown.empty())
    return "";

  Axes axes(least, most, steps);
  std::string legend, svg = axes.draw();
  for (const Curve &curve : shown) {
    svg += drawCurve(curve, axes);
    if (!curve.label.empty())
      legend += fmt::format(R"(<span style="color:{}">&#9632; {}</span> )",
                            Colours[curve.colour % Colours.size()], escapeHtml(curve.label));
  }
  return fmt::format("<h2>{0}</h2>\n{1}\n"
                     R"(<svg viewBox="0 0 800 295" role="img" aria-label="{0} by step">{2}</svg>)"
                     "\n",
                     escapeHtml(title), legend, svg);
}

} // namespace nc
