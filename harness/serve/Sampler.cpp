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

/// Copies the logits into whole blocks.
void fillBlocks(std::span<const float> logits, Sampler::Scratch &scratch) {
  scratch.blocks.resize((logits.size() + Block - 1) / Block);
  scratch.weights.assign(logits.begin(), logits.end());
  scratch.weights.resize(scratch.blocks.size() * Block, -INFINITY);
}

/// The largest value and the first id that has it, or nothing if it is not finite.
std::optional<std::pair<float, uint32_t>> findPeak(Sampler::Scratch &scratch) {
  std::vector<float> &values = scratch.weights, &blocks = scratch.blocks;
  findPeaks(values.data(), blocks.data(), blocks.size());
  float peak = std::accumulate(blocks.begin(), blocks.end(), -INFINITY, larger);
  if (!std::isfinite(peak))
    return std::nullopt;
  auto block = values.begin() + (std::ranges::find(blocks, peak) - blocks.begin()) * long{Block};
  return std::pair(peak, std::find(block, values.end(), peak) - values.begin());
}

auto byValueIn(const std::vector<float> &values) {
  return [&values](uint32_t a, uint32_t b) {
    return values[a] != values[b] ? values[a] > values[b] : a < b;
  };
}

/// Leaves the ids of the `count` largest values as the candidates, in order. It follows `findPeak`.
void findBest(size_t count, Sampler::Scratch &scratch) {
  const std::vector<float> &values = scratch.weights;
  std::vector<float> &peaks = scratch.peaks;
  peaks = scratch.blocks;
  // So many blocks reach this floor, and so at least so many values do.
  float floor = -INFINITY;
  if (count <= peaks.size()) {
    auto last = peaks.begin() + static_cast<ptrdiff_t>(count - 1);
    std::ranges::nth_element(peaks, last, std::greater());
    floor = *last;
  }
  std::vector<uint32_t> &best = scratch.candidates;
  best.clear();
  for (size_t block = 0; block < peaks.size(); ++block)
    for (size_t id = block * Block; scratch.blocks[block] >= floor && id < (block + 1) * Block;
         ++id)
      if (values[id] >= floor)
        best.push_back(id);
  std::ranges::partial_sort(best, best.begin() + static_cast<ptrdiff_t>(count), byValueIn(values));
  best.resize(count);
}

} // namespace

std::optional<TokenScore> Sampler::score(std::span<const float> logits, uint32_t id, size_t listed,
                                         Scratch &scratch) {
  fillBlocks(logits, scratch);
  auto found = findPeak(scratch);
  if (!found)
    return std::nullopt;
  auto [peak, greedy] = *found;
  scratch.candidates.clear();
  if (listed > 0)
    findBest(std::min(listed, logits.size()), scratch);
  std::vector<float> &sums = scratch.blocks;
  weigh(scratch.weights.data(), sums.data(), sums.size(), peak, 1);
  double logSum = peak + std::log(std::accumulate(sums.begin(), sums.end(), 0.0));
  auto logprobOf = [&](uint32_t token) {
    return token < logits.size() ? static_cast<float>(logits[token] - logSum) : -INFINITY;
  };
  TokenScore result{logprobOf(id), id == greedy};
  for (uint32_t token : scratch.candidates)
    result.best.emplace_back(token, logprobOf(token));
  return result;
}

std::optional<uint32_t> Sampler::draw(std::span<const float> logits, Scratch &scratch) {
  std::vector<float> &values = scratch.weights, &blocks = scratch.blocks;
  fillBlocks(logits, scratch);
  for (auto [id, bias] : options.bias)
    if (id < logits.size())
      values[id] += bias;
  for (auto [id, times] : drawn)
    values[id] -= static_cast<float>(options.presencePenalty +
                                     options.frequencyPenalty * static_cast<double>(times));

  auto found = findPeak(scratch);
  if (!found)
    return std::nullopt;
  auto [peak, id] = *found;
  if (options.temperature != 0 && options.topK != 1) {
    auto scale = static_cast<float>(std::min(1 / options.temperature, 1e30));
    size_t count = options.topK > 0 ? std::min<size_t>(options.topK, logits.size()) : logits.size();
    bool limited = count < logits.size() || options.topP < 1;
    if (limited && options.topK > 0) {
      findBest(count, scratch);
      for (uint32_t best : scratch.candidates)
        values[best] = weightOf((values[best] - peak) * scale);
    } else {
      weigh(values.data(), blocks.data(), blocks.size(), peak, scale);
    }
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
  if (options.topK <= 0) {
    best.resize(weights.size());
    std::iota(best.begin(), best.end(), 0);
  }
  auto at = [&](size_t i) { return best.begin() + static_cast<ptrdiff_t>(i); };
  auto sumOfFirst = [&](size_t some) {
    return std::accumulate(best.begin(), at(some), 0.0,
                           [&](double sum, uint32_t id) { return sum + weights[id]; });
  };
  double wanted = options.topP * sumOfFirst(count), total = 0;

  // Top-p seldom needs many tokens, so they are put in order as it goes.
  size_t sorted = options.topK > 0 ? count : 0, kept = 0;
  for (; kept < count && (kept == 0 || total < wanted); total += weights[best[kept++]]) {
    if (kept < sorted)
      continue;
    sorted = std::min(count, std::max<size_t>(8 * sorted, 64));
    std::partial_sort(at(kept), at(sorted), best.end(), byValueIn(weights));
  }
  double left = random.uniform() * total;
  return best[locate(kept, left, [&](size_t i) { return weights[best[i]]; })];
}

} // namespace nc
