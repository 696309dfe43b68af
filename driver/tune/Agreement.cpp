#include "driver/tune/Agreement.h"

#include "runtime/support/Random.h"

#include <cmath>

namespace nc {
namespace {

/// How many times further than the rounding another schedule may move a result.
constexpr double Slack = 8;

/// Equal infinities, as in a mask, are no distance apart.
double distance(std::span<const float> a, std::span<const float> b) {
  double squares = 0;
  for (size_t i = 0; i < a.size(); ++i)
    if (a[i] != b[i])
      squares += std::pow(double{a[i]} - b[i], 2);
  return std::sqrt(squares);
}

double finiteNorm(std::span<const float> values) {
  double squares = 0;
  for (double value : values)
    squares += std::isfinite(value) ? value * value : 0;
  return std::sqrt(squares);
}

} // namespace

Agreement::Agreement(Session &session, const Entry &entry, double rounding) {
  for (size_t i = 0; i < entry.arguments.size(); ++i)
    arguments.emplace_back(session.argument(entry, i));
  expected = changesOf(session, entry, 0, 0);
  std::vector<double> moved(expected.size());
  for (int seed = 1; seed < Steps; ++seed)
    for (auto [most, plain, noisy] :
         llvm::zip(moved, expected, changesOf(session, entry, rounding, seed)))
      most = std::max(most, distance(plain, noisy));

  for (auto [info, plain, most] : llvm::zip(entry.results, expected, moved)) {
    double floor = 0;
    if (info.type == ElementType::F32) {
      floor = rounding * finiteNorm(plain);
      // A small change is rounded along with the large value that it is added to.
      if (info.replaces)
        floor += 0x1p-25 * finiteNorm(arguments[*info.replaces].as<float>());
    }
    tolerances.push_back(Slack * (most + floor));
    if (!undefined && !std::isfinite(distance(plain, plain) + most))
      undefined = info.name;
  }
}

std::vector<std::vector<float>> Agreement::changesOf(Session &session, const Entry &entry,
                                                     double noise, uint64_t seed) const {
  Random random(seed);
  std::vector<HostTensor> given = arguments;
  for (auto [index, info, tensor] : llvm::enumerate(entry.arguments, given)) {
    if (noise > 0 && info.type == ElementType::F32 &&
        (info.role == Role::Parameter || info.role == Role::Input))
      for (float &value : tensor.as<float>())
        value = static_cast<float>(value * (1 + noise * (2 * random.uniform() - 1)));
    session.set(entry, index, tensor.view());
  }
  session.run(entry);

  std::vector<std::vector<float>> changes;
  for (auto [index, info] : llvm::enumerate(entry.results)) {
    const char *after = session.result(entry, index).bytes.data();
    const char *before = info.replaces ? given[*info.replaces].bytes.data() : nullptr;
    std::vector<float> &change = changes.emplace_back(elementCount(info.shape));
    for (size_t i = 0; i < change.size(); ++i)
      change[i] = static_cast<float>(loadElement(info.type, after, i) -
                                     (before ? loadElement(info.type, before, i) : 0));
  }
  return changes;
}

std::optional<std::string> Agreement::findWrongResult(Session &session, const Entry &entry) const {
  for (auto [info, plain, got, tolerance] :
       llvm::zip(entry.results, expected, changesOf(session, entry, 0, 0), tolerances))
    if (!(distance(plain, got) <= tolerance))
      return info.name;
  return std::nullopt;
}

} // namespace nc
