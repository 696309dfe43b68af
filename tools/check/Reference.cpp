#include "tools/check/Reference.h"

#include "tools/check/Inputs.h"

using namespace mlir;

namespace nc {

constexpr double F32Share = 1e-5;
/// Below this, f32 has lost digits or flushes to zero.
constexpr double Negligible = 1e-30;
constexpr double SpreadFactor = 3;
constexpr uint64_t MaxNoisyRuns = 12;

static int64_t countNans(const std::vector<Elements> &tensors) {
  int64_t count = 0;
  for (const Elements &tensor : tensors)
    count += llvm::count_if(tensor, [](double x) { return std::isnan(x); });
  return count;
}

/// A median, which neither a mask's huge values nor a sparse gradient's zeros can sway.
static double typicalSize(const Elements &tensor) {
  Elements sizes;
  for (size_t i = 0, stride = (tensor.size() / 1024) | 1; i < tensor.size(); i += stride)
    if (std::isnormal(tensor[i]))
      sizes.push_back(std::abs(tensor[i]));
  llvm::sort(sizes);
  return Negligible + (sizes.empty() ? 0 : sizes[(sizes.size() - 1) / 2]);
}

Reference::Reference(func::FuncOp entry, uint64_t seed, bool isBf16, bool storesBf16)
    : entry(entry), arguments(randomArguments(entry, seed, Signs::Mixed)), isBf16(isBf16),
      storesBf16(storesBf16) {
  results = interpreter.run(entry, arguments, {}, &gradientCalls);
  // NaNs would agree and prove nothing. Most come from the root or the log of a negative input.
  if (int64_t nans = countNans(results)) {
    std::vector<GradientCall> calls;
    std::vector<Elements> positive = randomArguments(entry, seed, Signs::Positive);
    std::vector<Elements> others = interpreter.run(entry, positive, {}, &calls);
    if (countNans(others) < nans) {
      arguments = std::move(positive);
      results = std::move(others);
      gradientCalls = std::move(calls);
    }
  }
  for (auto [type, result] : llvm::zip(entry.getResultTypes(), results))
    leeways.push_back({.share = cast<ShapedType>(type).getElementType().isF32() ? F32Share : 0,
                       .typical = typicalSize(result),
                       .unstable = llvm::BitVector(result.size())});
}

static bool isSame(double a, double b) { return a == b || (std::isnan(a) && std::isnan(b)); }

void Reference::addNoisyRun() {
  std::vector<Elements> noisy = interpreter.run(
      entry, arguments,
      {.noiseSeed = ++noisyRuns, .noiseOfBf16 = isBf16, .noiseOfStorage = storesBf16});
  for (auto [leeway, exact, moved] : llvm::zip(leeways, results, noisy))
    for (size_t i = 0; i < exact.size(); ++i) {
      double distance = std::abs(moved[i] - exact[i]);
      if (std::isfinite(distance))
        leeway.spread = std::max(leeway.spread, distance - leeway.around(exact[i]) / SpreadFactor);
      else if (!isSame(moved[i], exact[i]))
        leeway.unstable.set(i);
    }
}

/// Only the noise counts, so wrong numbers in `derived` widen nothing.
void Reference::addNoiseOfDerived() {
  func::FuncOp function = std::exchange(derived, nullptr);
  std::vector<Elements> exact = interpreter.run(function, arguments, {});
  std::vector<Elements> noisy = interpreter.run(function, arguments, {.noiseSeed = 2});
  for (auto [leeway, before, after] : llvm::zip(leeways, exact, noisy))
    for (auto [a, b] : llvm::zip(before, after))
      if (std::isfinite(a - b))
        leeway.spread = std::max(leeway.spread, std::abs(a - b) - leeway.around(a) / SpreadFactor);
}

Verdict Reference::judge(size_t index, const Elements &actual) const {
  const Leeway &leeway = leeways[index];
  Verdict verdict;
  double worstUse = -1;
  for (size_t i = 0; i < actual.size(); ++i) {
    double exact = results[index][i];
    verdict.undefined += leeway.unstable[i] || std::isnan(exact);
    if (leeway.unstable[i])
      continue;
    double error = isSame(actual[i], exact) ? 0 : std::abs(actual[i] - exact);
    double tolerance =
        std::isfinite(exact) ? leeway.around(exact) + SpreadFactor * leeway.spread : 0;
    double use = std::isnan(error) ? INFINITY : error == 0 ? 0 : error / tolerance;
    verdict.wrong += use > 1;
    if (use > worstUse) {
      worstUse = use;
      verdict.worst = static_cast<int64_t>(i);
      verdict.error = error;
      verdict.tolerance = tolerance;
    }
  }
  return verdict;
}

std::vector<Verdict> Reference::judge(const std::vector<Elements> &actual) {
  while (true) {
    std::vector<Verdict> verdicts;
    for (size_t i = 0; i < actual.size(); ++i)
      verdicts.push_back(judge(i, actual[i]));
    if ((noisyRuns == MaxNoisyRuns && !derived) ||
        llvm::none_of(verdicts, [](const Verdict &verdict) { return verdict.wrong; }))
      return verdicts;
    if (noisyRuns < MaxNoisyRuns)
      addNoisyRun();
    else
      addNoiseOfDerived();
  }
}

} // namespace nc
