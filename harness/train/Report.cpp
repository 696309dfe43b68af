#include "harness/train/Report.h"

#include "harness/data/Text.h"

#include <algorithm>
#include <cmath>
#include <fmt/core.h>

namespace nc {
namespace {

constexpr const char *Style = R"(
:root { color-scheme: light dark; --train: #3b7dd8; --val: #d9730d }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 800px; margin: 2em auto; padding: 0 1em }
h1, td { overflow-wrap: anywhere }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { text-align: left; padding: 2px 24px 2px 0; border-bottom: 1px solid #8884 }
pre { white-space: pre-wrap; overflow-wrap: anywhere; background: #8882; padding: 1em }
svg { width: 100% } text { font-size: 13px; fill: currentColor } line { stroke: #8884 }
polyline { fill: none; stroke-width: 1.6; stroke-linejoin: round }
)";

struct Point {
  double step;
  double loss;
};

/// The means of runs of steps, so that the page stays small however long the run.
std::vector<Point> trainingCurve(std::span<const StepMetrics> metrics) {
  size_t run = metrics.size() / 1000 + 1;
  std::vector<Point> points;
  for (size_t first = 0; first < metrics.size(); first += run) {
    std::span part = metrics.subspan(first, std::min(run, metrics.size() - first));
    Point &mean = points.emplace_back();
    for (const StepMetrics &line : part) {
      mean.step += static_cast<double>(line.step) / static_cast<double>(part.size());
      mean.loss += line.loss / static_cast<double>(part.size());
    }
  }
  return points;
}

/// 1, 2 or 5 times a power of ten, of which a handful cover `span`.
double tickFor(double span) {
  double power = std::pow(10, std::floor(std::log10(span / 4)));
  for (double factor : {5, 2})
    if (factor * power <= span / 4)
      return factor * power;
  return power;
}

std::string drawCurves(std::span<const StepMetrics> metrics) {
  std::vector<Point> training = trainingCurve(metrics);
  std::vector<Point> validation;
  for (const StepMetrics &line : metrics)
    if (line.validation)
      validation.push_back({static_cast<double>(line.step), line.validation->loss});
  double low = training[0].loss;
  double high = low;
  for (const auto *curve : {&training, &validation}) {
    for (Point point : *curve) {
      low = std::min(low, point.loss);
      high = std::max(high, point.loss);
    }
  }
  double lossTick = tickFor(std::max({high - low, 1e-3, 1e-3 * std::abs(high)}));
  low = std::floor(low / lossTick) * lossTick;
  int lossTicks = static_cast<int>((high - low) / lossTick) + 1;
  auto steps = static_cast<double>(std::max<int64_t>(metrics.back().step, 1));
  auto x = [&](double step) { return 56 + 714 * step / steps; };
  auto y = [&](double loss) { return 330 - 300 * (loss - low) / (lossTicks * lossTick); };

  std::string svg = R"(<svg viewBox="0 0 800 375" role="img" aria-label="Loss by step">)";
  for (int i = 0; i <= lossTicks; ++i)
    svg += fmt::format(R"(<line x1="56" x2="770" y1="{0:.1f}" y2="{0:.1f}"/>)"
                       R"(<text x="48" y="{0:.1f}" dy="4" text-anchor="end">{1:.4g}</text>)",
                       y(low + i * lossTick), low + i * lossTick);
  auto stepTick = static_cast<int64_t>(std::max(tickFor(steps), 1.0));
  for (int64_t step = 0; step <= metrics.back().step; step += stepTick)
    svg += fmt::format(R"(<text x="{:.1f}" y="350" text-anchor="middle">{}</text>)",
                       x(static_cast<double>(step)), withCommas(step));
  for (auto [curve, colour] : {std::pair(&training, "train"), {&validation, "val"}}) {
    svg += fmt::format(R"(<polyline style="stroke:var(--{});" points=")", colour);
    for (Point point : *curve)
      svg += fmt::format("{:.1f},{:.1f} ", x(point.step), y(point.loss));
    svg += "\"/>";
  }
  for (Point point : validation)
    svg += fmt::format(R"(<circle cx="{:.1f}" cy="{:.1f}" r="3" style="fill:var(--val);"/>)",
                       x(point.step), y(point.loss));
  return svg + R"(<text x="413" y="370" text-anchor="middle">step</text>)"
               R"(<text x="56" y="18">nats per token</text>)"
               R"(<text x="630" y="18" style="fill:var(--train);">training</text>)"
               R"(<text x="700" y="18" style="fill:var(--val);">validation</text></svg>)";
}

} // namespace

std::string renderReport(const RunReport &report, std::span<const StepMetrics> metrics) {
  std::string html = fmt::format("<!doctype html>\n<html lang=\"en\"><meta charset=\"utf-8\">\n"
                                 "<meta name=\"viewport\" content=\"width=device-width\">\n"
                                 "<title>{0}</title>\n<style>{1}</style>\n<h1>{0}</h1>\n<table>\n",
                                 escapeHtml(report.title), Style);
  for (const auto &[label, value] : report.facts)
    html += fmt::format("<tr><th>{}<td>{}\n", escapeHtml(label), escapeHtml(value));
  html += "</table>\n";
  if (!metrics.empty())
    html += "<h2>Loss</h2>\n" + drawCurves(metrics) + "\n";

  html += "<h2>Validation</h2>\n<table>\n<tr><th>Step<th>Loss<th>Perplexity<th>Bits per byte\n";
  for (const StepMetrics &line : metrics)
    if (line.validation)
      html += fmt::format("<tr><td>{}<td>{:.4f}<td>{:.2f}<td>{:.4f}\n", withCommas(line.step),
                          line.validation->loss, std::exp(line.validation->loss),
                          line.validation->bitsPerByte);
  html += "</table>\n";
  for (const auto &[step, text] : report.samples)
    html += fmt::format("<h2>Sample at step {}</h2>\n<pre>\n{}</pre>\n", withCommas(step),
                        escapeHtml(text));
  return html + "<h2>Config</h2>\n<pre>" + escapeHtml(report.config) + "</pre>\n</html>\n";
}

} // namespace nc
