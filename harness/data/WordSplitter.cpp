#include "harness/data/WordSplitter.h"

#include "harness/data/Text.h"
#include "runtime/support/Error.h"

namespace nc {
namespace {

// tiktoken's \s is Unicode's White_Space. PCRE2's also holds U+180E.
#define SPACE                                                                                      \
  R"(\t-\r \x{85}\x{A0}\x{1680}\x{2000}-\x{200A}\x{2028}\x{2029}\x{202F}\x{205F}\x{3000})"
// tiktoken knows Unicode 16, and PCRE2 10.42 only Unicode 14. These are what has been added since.
#define LETTER                                                                                     \
  R"(\p{L})"                                                                                       \
  R"(\x{1C89}-\x{1C8A}\x{A7CB}-\x{A7CD}\x{A7DA}-\x{A7DC}\x{105C0}-\x{105F3})"                      \
  R"(\x{10D4A}-\x{10D65}\x{10D6F}-\x{10D85}\x{10EC2}-\x{10EC4}\x{1123F}-\x{11240})"                \
  R"(\x{11380}-\x{11389}\x{1138B}\x{1138E}\x{11390}-\x{113B5}\x{113B7}\x{113D1}\x{113D3})"         \
  R"(\x{11BC0}-\x{11BE0}\x{11F02}\x{11F04}-\x{11F10}\x{11F12}-\x{11F33}\x{1342F})"                 \
  R"(\x{13441}-\x{13446}\x{13460}-\x{143FA}\x{16100}-\x{1611D}\x{16D40}-\x{16D6C}\x{18CFF})"       \
  R"(\x{1B132}\x{1B155}\x{1DF25}-\x{1DF2A}\x{1E030}-\x{1E06D}\x{1E4D0}-\x{1E4EB})"                 \
  R"(\x{1E5D0}-\x{1E5ED}\x{1E5F0}\x{2B739}\x{2EBF0}-\x{2EE5D}\x{31350}-\x{323AF})"
#define NUMBER                                                                                     \
  R"(\p{N})"                                                                                       \
  R"(\x{10D40}-\x{10D49}\x{116D0}-\x{116E3}\x{11BF0}-\x{11BF9}\x{11F50}-\x{11F59})"                \
  R"(\x{16130}-\x{16139}\x{16D70}-\x{16D79}\x{1CCF0}-\x{1CCF9}\x{1D2C0}-\x{1D2D3})"                \
  R"(\x{1E4F0}-\x{1E4F9}\x{1E5F1}-\x{1E5FA})"
constexpr std::string_view Pattern = "'(?i:[sdmt]|ll|ve|re)"
                                     R"(|[^\r\n)" LETTER NUMBER "]?+[" LETTER "]+"
                                     "|[" NUMBER "]{1,2}"
                                     "| ?[^" SPACE LETTER NUMBER R"(]++[\r\n]*)"
                                     "|[" SPACE R"(]*[\r\n])"
                                     "|[" SPACE "]+(?![^" SPACE "])"
                                     "|[" SPACE "]+";
#undef SPACE
#undef LETTER
#undef NUMBER

const Regex &words() {
  // Never freed, since a loader's threads may outlive `main`.
  static const auto *const Words = new Regex(Pattern, Regex::Kind::AnchoredUnicode);
  return *Words;
}

bool isAsciiLetter(char c) { return (c | 32) >= 'a' && (c | 32) <= 'z'; }

} // namespace

WordSplitter::WordSplitter() : matcher(words()) {}

void WordSplitter::split(std::string_view text, const std::function<void(std::string_view)> &take) {
  while (!text.empty()) {
    size_t valid = validLength(text);
    for (size_t start = 0; start < valid;) {
      std::optional<std::string_view> word = matcher.find(text.substr(0, valid), start);
      if (!word)
        throw Error("the text cannot be split into words");
      take(*word);
      start += word->size();
    }
    if (valid == text.size())
      return;
    take(text.substr(valid, 1));
    text.remove_prefix(valid + 1);
  }
}

size_t nextSafeCut(std::string_view text, size_t start) {
  // No word holds a letter and then a space, or a newline and then anything but white space.
  // Characters whose first byte is past E3 are not white space.
  for (size_t i = std::max<size_t>(start, 1); i < text.size(); ++i)
    if ((isAsciiLetter(text[i - 1]) && text[i] == ' ') ||
        (text[i - 1] == '\n' && (isAsciiLetter(text[i]) || static_cast<uint8_t>(text[i]) > 0xE3)))
      return i;
  return text.size();
}

} // namespace nc
