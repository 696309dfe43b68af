// The first stage of a Hugging Face tokenizer, which rewrites the text.
#pragma once

#include "harness/data/hf/Pattern.h"

namespace nc::hf {

class Normalizer {
public:
  explicit Normalizer(const Section &section);

  /// Nothing is prepended to a text that `continues` another.
  std::string apply(std::string_view text, bool continues) const;
  bool isEmpty() const { return steps.empty(); }
  /// Whether a text's first character may become one that `tokenizers` traces to a later one.
  bool movesStart() const { return mayMoveStart; }

private:
  struct Step {
    enum class Kind : uint8_t { Nfc, Nfd, Nfkc, Nfkd, Prepend, Replace };
    Kind kind;
    std::string text;
    Pattern pattern;
  };
  std::vector<Step> steps;
  bool mayMoveStart = false;
};

} // namespace nc::hf
