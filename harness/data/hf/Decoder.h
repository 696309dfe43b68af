// The last stage of a Hugging Face tokenizer. Only a decoder that spells each token by itself is
// read, since text is streamed.
#pragma once

#include "harness/data/hf/Pattern.h"

namespace nc::hf {

class Decoder {
public:
  explicit Decoder(const Section &section);

  /// The bytes of a token. The first of a text loses the space that encoding has put before it.
  std::string spell(std::string token, bool isFirst) const;
  /// Whether the file has none, so that tokens are only joined by spaces.
  bool isAbsent() const { return absent; }

private:
  struct Step {
    enum class Kind : uint8_t { Replace, ByteLevel, ByteFallback, Strip };
    Kind kind;
    Pattern pattern;
    std::string text;
    std::string textInFirst;
  };
  std::vector<Step> steps;
  bool absent;
};

} // namespace nc::hf
