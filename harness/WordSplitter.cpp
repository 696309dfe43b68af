#include "harness/WordSplitter.h"

#include "harness/Text.h"
#include "runtime/Error.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

namespace nc {
namespace {

// tiktoken's \s is Unicode's White_Space. PCRE2's also holds U+180E.
#define SPACE                                                                                      \
  R"(\t-\r \x{85}\x{A0}\x{1680}\x{2000}-\x{200A}\x{2028}\x{2029}\x{202F}\x{205F}\x{3000})"
constexpr std::string_view Pattern = R"('(?i:[sdmt]|ll|ve|re))"
                                     R"(|[^\r\n\p{L}\p{N}]?+\p{L}+)"
                                     R"(|\p{N}{1,2})"
                                     "| ?[^" SPACE R"(\p{L}\p{N}]++[\r\n]*)"
                                     "|[" SPACE R"(]*[\r\n])"
                                     "|[" SPACE "]+(?![^" SPACE "])"
                                     "|[" SPACE "]+";
#undef SPACE

struct Matcher {
  Matcher() {
    int problem = 0;
    PCRE2_SIZE offset = 0;
    code = pcre2_compile(reinterpret_cast<PCRE2_SPTR>(Pattern.data()), Pattern.size(),
                         PCRE2_UTF | PCRE2_UCP | PCRE2_ANCHORED, &problem, &offset, nullptr);
    if (!code)
      throw Error("this PCRE2 library has no support for Unicode");
    // Where there is no JIT, matching is only slower.
    pcre2_jit_compile(code, PCRE2_JIT_COMPLETE);
    pcre2_set_match_limit(context, UINT32_MAX);
  }

  pcre2_code *code;
  pcre2_match_context *context = pcre2_match_context_create(nullptr);
};

bool isAsciiLetter(char c) { return (c | 32) >= 'a' && (c | 32) <= 'z'; }

} // namespace

WordSplitter::WordSplitter() : match(pcre2_match_data_create(1, nullptr)) {}
WordSplitter::~WordSplitter() { pcre2_match_data_free(match); }

void WordSplitter::split(std::string_view text, const std::function<void(std::string_view)> &take) {
  static const Matcher Shared;
  while (!text.empty()) {
    size_t valid = 0;
    while (size_t length = characterLength(text.substr(valid)))
      valid += length;
    for (size_t start = 0; start < valid;) {
      if (pcre2_match(Shared.code, reinterpret_cast<PCRE2_SPTR>(text.data()), valid, start,
                      PCRE2_NO_UTF_CHECK, match, Shared.context) < 0)
        throw Error("the text cannot be split into words: one is too long");
      size_t end = pcre2_get_ovector_pointer(match)[1];
      take(text.substr(start, end - start));
      start = end;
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
