// Tokens that are cut out of a text whole, before BPE sees the rest.
#pragma once

#include "harness/data/hf/BpeModel.h"
#include "harness/data/hf/Pattern.h"

namespace nc::hf {

struct AddedToken {
  uint32_t id = 0;
  bool isSpecial = false;
  /// Whether it is passed over next to a letter or digit.
  bool isSingleWord = false;
  /// Whether it swallows the white space on that side.
  bool stripsLeft = false;
  bool stripsRight = false;
};

class AddedTokens {
public:
  struct Match {
    Span span;
    const AddedToken *token;
  };

  void add(const std::string &spelling, const AddedToken &token);

  /// The longest token that the text starts with, whatever its flags. The token is null if none.
  Match startOf(std::string_view text) const;
  /// From left to right, each with the space that it swallows. A token that `guard` follows is
  /// passed over. The text need not be valid UTF-8.
  std::vector<Match> matches(std::string_view text, std::string_view guard) const;

private:
  TextMap<AddedToken> tokens;
  /// Of the tokens that start with each byte, in descending order.
  std::array<std::vector<size_t>, 256> lengths;
};

/// Whether all of it is white space.
bool isBlank(std::string_view text);

} // namespace nc::hf
