// With many streams, plain loops over the vocabulary would take as long as the model. These work on
// whole blocks, in a form that the C++ compiler turns into vector code.
#include "harness/serve/Sampler.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numeric>

#if defined(__x86_64__)
#define NC_WIDEST_VECTORS [[gnu::target_clones("avx512f", "avx2", "default")]]
#else
#define NC_WIDEST_VECTORS
#endif

namespace nc {
namespace {

constexpr size_t Lanes = 16, Block = 16 * Lanes;

/// The larger one, or NaN if either is.
float larger(float a, float b) { return b > a || b != b ? b : a; }

/// exp(x) for x <= 0, within 3e-7 of its size, and 0 below -80.
float weightOf(float x) {
  constexpr float IntegerMagic = 0x1.8p23F;
  float limited = x > -80 ? x : -80;
  float shifted = limited * 1.44269504F + IntegerMagic, n = shifted - IntegerMagic;
  float r = (limited - n * 0.693359375F) + n * 2.12194440e-4F;
  float series =
      1 + r * (1 + r * (1.F / 2 + r * (1.F / 6 + r * (1.F / 24 + r * (1.F / 120 + r / 720)))));
  float power = std::bit_cast<float>((std::bit_cast<uint32_t>(shifted) + 127) << 23);
  return x > -80 ? series * power : 0;
}

NC_WIDEST_VECTORS void findPeaks(const float *logits, float *peaks, size_t blocks) {
  for (size_t block = 0; block < blocks; ++block, logits += Block) {
    std::array<float, Lanes> own;
    own.fill(-INFINITY);
    for (size_t i = 0; i < Block; i += Lanes)
      for (size_t lane = 0; lane < Lanes; ++lane)
        own[lane] = larger(own[lane], logits[i + lane]);
    peaks[block] = std::accumulate(own.begin(), own.end(), -INFINITY, larger);
  }
}

/// Turns logits into weights, and sums those of each block.
NC_WIDEST_VECTORS void weigh(float *values, float *sums, size_t blocks, float peak, float scale) {
  for (size_t block = 0; block < blocks; ++block, values += Block) {
    for (size_t i = 0; i < Block; ++i)
      values[i] = weightOf((values[i] - peak) * scale);
    std::array<float, Lanes> own{};
    for (size_t i = 0; i < Block; i += Lanes)
      for (size_t lane = 0; lane < Lanes; ++lane)
        own[lane] += values[i + lane];
    sums[block] = std::accumulate(own.begin(), own.end(), 0.F);
  }
}

/// The position at which the running sum of the weights passes `left`, which keeps the rest. Should
/// rounding carry it past the end, the last with any weight.
template <typename Weight> size_t locate(size_t count, double &left, const Weight &weightAt) {
  size_t last = 0;
  for (size_t i = 0; i < count; ++i) {
    double weight = weightAt(i);
    if (left < weight)
      return i;
    left -= weight;
    last = weight > 0 ? i : last;
  }
  return last;
}

} // namespace

std::optional<uint32_t> Sampler::draw(std::span<const float> logits, Scratch &scratch) {
  std::vector<float> &values = scratch.weights, &blocks = scratch.blocks;
  blocks.resize((logits.size() + Block - 1) / Block);
  values.assign(logits.begin(), logits.end());
  values.resize(blocks.size() * Block, -INFINITY);
  for (auto [id, bias] : options.bias)
    if (id < logits.size())
      values[id] += bias;
  for (auto [id, times] : drawn)
    values[id] -= static_cast<float>(options.presencePenalty +
                                     options.frequencyPenalty * static_cast<double>(times));

  findPeaks(values.data(), blocks.data(), blocks.size());
  float peak = std::accumulate(blocks.begin(), blocks.end(), -INFINITY, larger);
  if (!std::isfinite(peak))
    return std::nullopt;
  uint32_t id = 0;
  if (options.temperature == 0 || options.topK == 1) {
    auto block = values.begin() + (std::ranges::find(blocks, peak) - blocks.begin()) * long{Block};
    id = std::find(block, values.end(), peak) - values.begin();
  } else {
    weigh(values.data(), blocks.data(), blocks.size(), peak,
          static_cast<float>(std::min(1 / options.temperature, 1e30)));
    size_t count = options.topK > 0 ? std::min<size_t>(options.topK, logits.size()) : logits.size();
    bool limited = count < logits.size() || options.topP < 1;
    id = limited ? drawFromBest(count, scratch) : drawFromAll(scratch);
  }
  if (options.presencePenalty != 0 || options.frequencyPenalty != 0)
    ++drawn[id];
  return id;
}

uint32_t Sampler::drawFromAll(const Scratch &scratch) {
  const std::vector<float> &sums = scratch.blocks;
  double left = random.uniform() * std::accumulate(sums.begin(), sums.end(), 0.0);
  size_t first = Block * locate(sums.size(), left, [&](size_t block) { return sums[block]; });
  return first + locate(Block, left, [&](size_t i) { return scratch.weights[first + i]; });
}

uint32_t Sampler::drawFromBest(size_t count, Scratch &scratch) {
  const std::vector<float> &weights = scratch.weights;
  std::vector<uint32_t> &best = scratch.candidates;
  best.resize(weights.size());
  std::iota(best.begin(), best.end(), 0);
  auto isLikelier = [&](uint32_t a, uint32_t b) {
    return weights[a] != weights[b] ? weights[a] > weights[b] : a < b;
  };
  auto at = [&](size_t i) { return best.begin() + static_cast<ptrdiff_t>(i); };
  auto sumOfFirst = [&](size_t some) {
    return std::accumulate(best.begin(), at(some), 0.0,
                           [&](double sum, uint32_t id) { return sum + weights[id]; });
  };
  if (options.topK > 0)
    std::partial_sort(best.begin(), at(count), best.end(), isLikelier);
  double wanted = options.topP * sumOfFirst(count), total = 0;

  // Top-p seldom needs many tokens, so they are put in order as it goes.
  size_t sorted = options.topK > 0 ? count : 0, kept = 0;
  for (; kept < count && (kept == 0 || total < wanted); total += weights[best[kept++]]) {
    if (kept < sorted)
      continue;
    sorted = std::min(count, std::max<size_t>(8 * sorted, 64));
    std::partial_sort(at(kept), at(sorted), best.end(), isLikelier);
  }
  double left = random.uniform() * total;
  return best[locate(kept, left, [&](size_t i) { return weights[best[i]]; })];
}

} // namespace nc
