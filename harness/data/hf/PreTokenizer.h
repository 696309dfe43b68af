// The stage of a Hugging Face tokenizer that cuts text into the words that BPE merges within.
#pragma once

#include "harness/data/hf/Normalizer.h"

#include <optional>

namespace nc::hf {

/// A byte-level vocabulary writes each byte as one printable character.
std::string spellBytes(std::string_view bytes);
/// The inverse. Nothing if a character stands for no byte.
std::optional<std::string> bytesSpelledBy(std::string_view text);

class PreTokenizer {
public:
  using TakeWord = std::function<void(std::string_view)>;

  PreTokenizer(const Section &section, const Normalizer &normalizer);

  /// `isFirst` says whether nothing comes before the text, not even an added token.
  void split(std::string_view text, bool isFirst, const TakeWord &take) const {
    run(0, text, isFirst, take);
  }
  bool isByteLevel() const;
  /// Undoes, in a token, what the steps put in place of bytes and spaces.
  std::string restore(std::string token) const;

private:
  /// What becomes of a match.
  enum class Behavior : uint8_t {
    Removed,
    Isolated,
    MergedWithPrevious,
    MergedWithNext,
    Contiguous
  };
  /// Each type of the file is a few of these.
  struct Step {
    enum class Kind : uint8_t { Split, Prefix, PrefixOfFirst, ReplaceSpaces, SpellBytes };
    Kind kind;
    std::string text;
    Pattern pattern;
    Behavior behavior = Behavior::Isolated;
    bool inverts = false;

    std::vector<Span> cut(std::string_view word) const;
  };

  void add(const Section &step, const Normalizer &normalizer);
  void addMetaspace(const Section &step, const Normalizer &normalizer);
  void addSplit(Pattern pattern, Behavior behavior, bool inverts = false);
  void run(size_t index, std::string_view word, bool isFirst, const TakeWord &take) const;

  std::vector<Step> steps;
};

} // namespace nc::hf
