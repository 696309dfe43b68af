// Random numbers that are the same on every machine.
#pragma once

#include <cstdint>

namespace nc {

/// SplitMix64. Each (seed, stream) is its own sequence, so step n can start from nothing but n.
class Random {
public:
  explicit Random(uint64_t seed, uint64_t stream = 0) : state(mix(mix(seed) + stream)) {}

  uint64_t next() { return mix(state += 0x9E3779B97F4A7C15); }
  /// In [0, limit).
  uint64_t below(uint64_t limit) { return static_cast<__uint128_t>(next()) * limit >> 64; }
  /// In [0, 1).
  double uniform() { return static_cast<double>(next() >> 11) * 0x1p-53; }

private:
  static uint64_t mix(uint64_t bits) {
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
    return bits ^ bits >> 31;
  }

  uint64_t state;
};

} // namespace nc
