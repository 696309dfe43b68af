// Draws tokens from logits.
#pragma once

#include "runtime/support/Random.h"

#include <map>
#include <optional>
#include <span>
#include <vector>

namespace nc {

/// Applied in this order: bias and penalties, temperature, top-k, top-p.
struct Sampling {
  /// 0 takes the most likely token, and of equals the first.
  double temperature = 1;
  /// Keeps so many of the most likely tokens; 0 keeps all.
  int64_t topK = 0;
  /// Keeps the fewest whose probabilities add up to this much.
  double topP = 1;
  /// Taken from the logit of a token that has been drawn: once, and for each time.
  double presencePenalty = 0;
  double frequencyPenalty = 0;
  std::map<uint32_t, float> bias;
  /// Each pair gives other draws.
  uint64_t seed = 0;
  uint64_t stream = 0;
};

class Sampler {
public:
  /// Memory that any number of samplers can share.
  struct Scratch {
    std::vector<float> weights;
    std::vector<float> blocks;
    std::vector<uint32_t> candidates;
  };

  explicit Sampler(const Sampling &options)
      : options(options), random(options.seed, options.stream) {}

  /// Nothing if a logit is NaN, or the largest is not finite.
  std::optional<uint32_t> draw(std::span<const float> logits, Scratch &scratch);

private:
  uint32_t drawFromAll(const Scratch &scratch);
  uint32_t drawFromBest(size_t count, Scratch &scratch);

  Sampling options;
  Random random;
  std::map<uint32_t, int64_t> drawn;
};

} // namespace nc
