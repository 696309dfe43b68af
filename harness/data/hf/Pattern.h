// What a normalizer replaces, or a pre-tokenizer splits at. The `tokenizers` library matches with
// Oniguruma, whose syntax differs from PCRE2's in ways that no error would show, so this does too.
#pragma once

#include "harness/data/hf/Section.h"

#include <memory>

struct re_pattern_buffer; // NOLINT(readability-identifier-naming)

namespace nc::hf {

/// Offsets in a text.
struct Span {
  size_t begin = 0;
  size_t end = 0;
};

/// What Unicode counts as part of a word, to go between brackets.
constexpr std::string_view WordCharacters =
    R"(\p{L}\p{M}\p{Nd}\p{Nl}\p{Pc}\x{200C}\x{200D}\x{24B6}-\x{24E9})"
    R"(\x{1F130}-\x{1F149}\x{1F150}-\x{1F169}\x{1F170}-\x{1F189})";

/// Cheap to copy, and safe to share between threads. All text must be valid UTF-8.
class Pattern {
public:
  Pattern() = default;
  static Pattern literal(std::string text);
  /// Its classes are those of Unicode 16. Throws if it uses one for which that cannot be had.
  static Pattern regex(std::string_view expression);
  /// Of {"String": ...} or {"Regex": ...}.
  static Pattern read(const Section &section);

  /// They do not overlap, and may be empty.
  std::vector<Span> matches(std::string_view text) const;
  std::string replace(std::string_view text, std::string_view replacement) const;

private:
  /// One of the two is empty.
  std::string source;
  std::shared_ptr<re_pattern_buffer> compiled;
};

} // namespace nc::hf
