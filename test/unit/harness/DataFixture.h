// What the tests of reading data and of making rows share.
#pragma once

#include "harness/data/Corpus.h"
#include "test/unit/Support.h"

namespace nc {

/// The bytes, `merges`, and the special tokens.
inline Tokenizer bpeWith(const std::vector<std::string> &merges = {}) {
  std::vector<std::string> pieces;
  for (int byte = 0; byte < 256; ++byte)
    pieces.emplace_back(1, static_cast<char>(byte));
  pieces.insert(pieces.end(), merges.begin(), merges.end());
  return {Tokenizer::Kind::Bpe, pieces};
}

inline std::vector<uint32_t> idsOf(const Corpus &corpus) {
  std::vector<uint32_t> ids(corpus.size());
  corpus.read(0, ids);
  return ids;
}

class Data : public testing::Test {
protected:
  Corpus corpusOf(std::string_view text, const std::string &name = "a.txt",
                  const std::optional<std::string> &separator = {}) {
    return {{{folder.write(name, text)}, separator}, tokenizer, 1};
  }

  /// With ^ for a BOS, and a dot after each token that does not count.
  std::string spell(const std::vector<uint32_t> &ids) const {
    std::string text;
    for (uint32_t id : ids) {
      std::string_view spelling = tokenizer.spellingOf(id & ~Uncounted);
      text += std::string(spelling == "<|bos|>" ? "^" : spelling) + (id & Uncounted ? "." : "");
    }
    return text;
  }

  std::string read(std::string_view text, const std::string &name = "a.txt",
                   const std::optional<std::string> &separator = {}) {
    return spell(idsOf(corpusOf(text, name, separator)));
  }

  TemporaryFolder folder;
  Tokenizer tokenizer = bpeWith();
};

} // namespace nc
