// The vocabulary of a Hugging Face tokenizer, and its ranked list of merges.
#pragma once

#include "harness/data/hf/Section.h"

#include <array>
#include <optional>
#include <unordered_map>

namespace nc::hf {

/// Looks up a view without copying it.
struct TextHash : std::hash<std::string_view> {
  using is_transparent = void; // NOLINT(readability-identifier-naming)
};
template <typename Value>
using TextMap = std::unordered_map<std::string, Value, TextHash, std::equal_to<>>;

class BpeModel {
public:
  /// Refuses any other type of model.
  explicit BpeModel(const Section &section);

  const TextMap<uint32_t> &vocabulary() const { return ids; }
  std::optional<uint32_t> find(std::string_view token) const;
  std::optional<uint32_t> unknown() const { return unknownId; }
  /// The token such as <0x0A>, if the model falls back to those.
  std::optional<uint32_t> fallbackFor(char byte) const {
    return fallbacks[static_cast<uint8_t>(byte)];
  }

  /// Appends the ids of a word, which must be valid UTF-8.
  void encode(std::string_view word, std::vector<uint32_t> &output) const;
  /// The same, with no merge.
  void encodeCharacters(std::string_view word, std::vector<uint32_t> &output) const;

private:
  struct Merge {
    uint32_t rank;
    uint32_t id;
  };
  void readMerges(const Section &list);
  const Merge *mergeOf(uint32_t left, uint32_t right) const;

  TextMap<uint32_t> ids;
  /// By the two ids.
  std::unordered_map<uint64_t, Merge> merges;
  std::array<std::optional<uint32_t>, 256> fallbacks;
  std::optional<uint32_t> unknownId;
  /// An "unk_token" that is not in the vocabulary fails only the text that needs it.
  bool lacksUnknown = false;
  bool fusesUnknown = false;
  bool prefersWholeWords = false;
};

} // namespace nc::hf
