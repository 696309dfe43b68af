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

/// What the model thinks of one token, at temperature 1 and with no bias.
struct TokenScore {
  float logprob = 0;
  /// Whether temperature 0 would take it.
  bool isGreedy = false;
  /// The likeliest tokens in order, with their log-probabilities.
  std::vector<std::pair<uint32_t, float>> best;
};

class Sampler {
public:
  /// Memory that any number of samplers can share.
  struct Scratch {
    std::vector<float> weights;
    std::vector<float> blocks;
    std::vector<float> peaks;
    std::vector<uint32_t> candidates;
  };

  explicit Sampler(const Sampling &options)
      : options(options), random(options.seed, options.stream) {}

  /// Nothing if a logit is NaN, or the largest is not finite.
  std::optional<uint32_t> draw(std::span<const float> logits, Scratch &scratch);

  /// Lists `listed` of the likeliest tokens. Nothing where `draw` gives nothing.
  static std::optional<TokenScore> score(std::span<const float> logits, uint32_t id, size_t listed,
                                         Scratch &scratch);

private:
  uint32_t drawFromAll(const Scratch &scratch);
  uint32_t drawFromBest(size_t count, Scratch &scratch);

  Sampling options;
  Random random;
  std::map<uint32_t, int64_t> drawn;
};

} // namespace nc
