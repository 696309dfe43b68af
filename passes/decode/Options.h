// What a user can ask of the entries that decode.
#pragma once

#include <cstdint>
#include <vector>

namespace nc {

/// The tokens in a page of the cache.
constexpr int64_t CachePageTokens = 16;

/// Where no client waits between two steps, a longer chunk reads the weights less often.
constexpr int64_t OfflinePrefillRows = 256;

struct DecodeOptions {
  /// An entry is derived for each of these numbers of tokens. With none, `forward` stays.
  std::vector<int64_t> rows;
  int64_t prefillRows = 64;
  /// The longest sequence; 0 for the model's length.
  int64_t context = 0;
  /// The cache has room for so many sequences, as far as `cacheBytes` allows, and always for one.
  int64_t sequences = 1;
  int64_t cacheBytes = 0;
  bool int8 = false;
};

} // namespace nc
