#include "harness/train/Metrics.h"

#include "runtime/support/Files.h"
#include "runtime/support/Json.h"

#include <cmath>
#include <fmt/core.h>
#include <set>

namespace nc {
namespace {

/// Lets a result be logged under a name that an argument has already.
constexpr std::string_view MetricPrefix = "metric.";

bool hasOwnField(std::string_view name) {
  return name == "step" || name == "loss" || name == "val_loss" || name == "val_bpb";
}

bool replacesArgument(const Entry &entry, const TensorInfo &result) {
  std::optional<size_t> index = findTensor(entry.arguments, result.name);
  return index && (entry.arguments[*index].role == Role::Parameter ||
                   entry.arguments[*index].role == Role::State);
}

std::optional<StepMetrics> parseLine(std::string_view text) {
  try {
    Json line = parseJson(text, "");
    StepMetrics metrics{line.at("step"), line.at("loss")};
    if (line.contains("val_loss"))
      metrics.validation = Evaluation{line.at("val_loss"), line.at("val_bpb")};
    for (const auto &[name, value] : line.items())
      if (!hasOwnField(name))
        metrics.scalars.emplace_back(name, value.is_number() ? value.get<double>() : NAN);
    return metrics;
  } catch (const std::exception &) {
    return std::nullopt;
  }
}

} // namespace

StepScalars::StepScalars(const TokenEntry &trainStep) : trainStep(trainStep) {
  const Entry &entry = trainStep.entry;
  std::set<std::string> taken = {SpeedMetric};
  for (size_t i = 0; i < entry.results.size(); ++i) {
    const TensorInfo &result = entry.results[i];
    if (elementCount(result.shape) != 1 || result.name == "loss" || replacesArgument(entry, result))
      continue;
    std::string name =
        result.name.substr(result.name.starts_with(MetricPrefix) ? MetricPrefix.size() : 0);
    if (!hasOwnField(name) && taken.insert(name).second)
      results.emplace_back(name, i);
    else
      fmt::print(stderr, "warning: the result {} is not logged, since its name is taken\n",
                 printJson(result.name));
  }
}

Scalars StepScalars::read() const {
  Scalars scalars;
  for (const auto &[name, index] : results) {
    TensorView value = trainStep.session.result(trainStep.entry, index);
    scalars.emplace_back(name, loadElement(value.type, value.bytes.data(), 0));
  }
  return scalars;
}

std::string lineOf(const StepMetrics &metrics) {
  std::string line = fmt::format(R"({{"step": {}, "loss": {})", metrics.step, metrics.loss);
  for (const auto &[name, value] : metrics.scalars)
    line +=
        ", " + printJson(name) + ": " + (std::isfinite(value) ? fmt::format("{}", value) : "null");
  if (metrics.validation)
    line += fmt::format(R"(, "val_loss": {}, "val_bpb": {})", metrics.validation->loss,
                        metrics.validation->bitsPerByte);
  return line + "}\n";
}

std::vector<StepMetrics> readMetrics(const std::string &path) {
  std::vector<StepMetrics> lines;
  std::string text = readFile(path);
  for (size_t start = 0, end = 0; start < text.size(); start = end + 1) {
    end = std::min(text.find('\n', start), text.size());
    if (std::optional<StepMetrics> line =
            parseLine(std::string_view(text).substr(start, end - start)))
      lines.push_back(std::move(*line));
  }
  return lines;
}

} // namespace nc
