#include "harness/data/Regex.h"

#include "runtime/support/Error.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

namespace nc {

Regex::Regex(std::string_view expression, Kind kind) {
  int problem = 0;
  PCRE2_SIZE offset = 0;
  code = pcre2_compile(reinterpret_cast<PCRE2_SPTR>(expression.data()), expression.size(),
                       kind == Kind::Bytes ? 0 : PCRE2_UTF | PCRE2_UCP | PCRE2_ANCHORED, &problem,
                       &offset, nullptr);
  if (!code)
    throw Error("this PCRE2 library has no support for Unicode");
  // Where there is no JIT, matching is only slower.
  pcre2_jit_compile(code, PCRE2_JIT_COMPLETE);
  context = pcre2_match_context_create(nullptr);
  pcre2_set_match_limit(context, UINT32_MAX);
}

Regex::~Regex() {
  pcre2_match_context_free(context);
  pcre2_code_free(code);
}

Matcher::Matcher(const Regex &regex) : regex(regex), match(pcre2_match_data_create(1, nullptr)) {}

Matcher::~Matcher() { pcre2_match_data_free(match); }

std::optional<std::string_view> Matcher::find(std::string_view text, size_t start) {
  if (start >= text.size())
    return std::nullopt;
  int status = pcre2_match(regex.code, reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(),
                           start, PCRE2_NO_UTF_CHECK, match, regex.context);
  if (status == PCRE2_ERROR_NOMATCH)
    return std::nullopt;
  if (status < 0)
    throw Error("the text cannot be split into words: one is too long");
  const PCRE2_SIZE *bounds = pcre2_get_ovector_pointer(match);
  return text.substr(bounds[0], bounds[1] - bounds[0]);
}

} // namespace nc
