#include "harness/train/Report.h"

#include "harness/data/Text.h"
#include "harness/train/Chart.h"

#include <algorithm>
#include <cmath>
#include <fmt/core.h>
#include <set>

namespace nc {
namespace {

constexpr const char *Style = R"(
:root { color-scheme: light dark }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 800px; margin: 2em auto; padding: 0 1em }
h1, h2, td, span { overflow-wrap: anywhere }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { text-align: left; padding: 2px 24px 2px 0; border-bottom: 1px solid #8884 }
pre { white-space: pre-wrap; overflow-wrap: anywhere; background: #8882; padding: 1em }
svg { width: 100% } text { font-size: 13px; fill: currentColor } line { stroke: #8884 }
polyline { fill: none; stroke-width: 1.6; stroke-linejoin: round }
)";

using Points = std::vector<Curve::Point>;

std::map<std::string, Points> pointsByMetric(std::span<const StepMetrics> metrics) {
  std::map<std::string, Points> all;
  for (const StepMetrics &line : metrics) {
    auto step = static_cast<double>(line.step);
    all["loss"].push_back({step, line.loss});
    for (const auto &[name, value] : line.scalars)
      all[name].push_back({step, value});
    if (line.validation) {
      all["val_loss"].push_back({step, line.validation->loss});
      all["val_bpb"].push_back({step, line.validation->bitsPerByte});
    }
  }
  return all;
}

std::string startPage(const std::string &title) {
  return fmt::format("<!doctype html>\n<html lang=\"en\"><meta charset=\"utf-8\">\n"
                     "<meta name=\"viewport\" content=\"width=device-width\">\n"
                     "<title>{0}</title>\n<style>{1}</style>\n<h1>{0}</h1>\n",
                     escapeHtml(title), Style);
}

template <typename Cell>
std::string rowOf(const std::string &label, std::span<const ComparedRun> runs, Cell cell) {
  std::string html = "<tr><th>" + escapeHtml(label);
  for (const ComparedRun &run : runs)
    html += "<td>" + escapeHtml(cell(run));
  return html + "\n";
}

/// Where each run stands, and the keys in which the configs differ.
std::string compareInTable(std::span<const ComparedRun> runs) {
  auto lastEvaluated = [](double Evaluation::*field) {
    return [field](const ComparedRun &run) {
      std::string text;
      for (const StepMetrics &line : run.metrics)
        if (line.validation)
          text = fmt::format("{:.4f}", (*line.validation).*field);
      return text;
    };
  };
  std::string html = "<table>\n" + rowOf("Run", runs, [](auto &run) { return run.name; });
  html += rowOf("Steps", runs, [](auto &run) { return withCommas(run.metrics.back().step); });
  html += rowOf("Last val_loss", runs, lastEvaluated(&Evaluation::loss));
  html += rowOf("Last val_bpb", runs, lastEvaluated(&Evaluation::bitsPerByte));

  std::set<std::string> keys;
  for (const ComparedRun &run : runs)
    for (const auto &[key, value] : run.config)
      keys.insert(key);
  for (const std::string &key : keys) {
    auto valueIn = [&](const ComparedRun &run) {
      return run.config.contains(key) ? run.config.at(key) : "";
    };
    if (std::ranges::adjacent_find(runs, std::not_equal_to(), valueIn) != runs.end())
      html += rowOf(key, runs, valueIn);
  }
  return html + "</table>\n";
}

} // namespace

std::string renderReport(const RunReport &report, std::span<const StepMetrics> metrics) {
  std::string html = startPage(report.title) + "<table>\n";
  for (const auto &[label, value] : report.facts)
    html += fmt::format("<tr><th>{}<td>{}\n", escapeHtml(label), escapeHtml(value));
  html += "</table>\n";
  std::map<std::string, Points> points = pointsByMetric(metrics);
  html += drawChart(
      "Loss, in nats per token",
      std::vector<Curve>{{"training", 0, points["loss"]}, {"validation", 1, points["val_loss"]}});
  for (const char *shown : {"loss", "val_loss", "val_bpb"})
    points.erase(shown);
  for (const auto &[name, each] : points)
    html += drawChart(name, std::vector<Curve>{{"", 0, each}});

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

std::string renderComparison(std::span<const ComparedRun> runs) {
  std::map<std::string, std::vector<Curve>> charts;
  for (size_t i = 0; i < runs.size(); ++i)
    for (auto &[name, points] : pointsByMetric(runs[i].metrics))
      charts[name].push_back({runs[i].name, i, std::move(points)});
  std::string html = startPage("Runs compared") + compareInTable(runs);
  for (const char *first : {"loss", "val_loss", "val_bpb"}) {
    html += drawChart(first, charts[first]);
    charts.erase(first);
  }
  for (const auto &[name, curves] : charts)
    html += drawChart(name, curves);
  return html + "</html>\n";
}

} // namespace nc
