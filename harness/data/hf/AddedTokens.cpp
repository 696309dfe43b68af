#include "harness/data/hf/AddedTokens.h"

#include "harness/data/Text.h"

#include <algorithm>
#include <unicode/uchar.h>
#include <utf8.h>

namespace nc::hf {
namespace {

/// Empty at the text's end, and at what is not UTF-8.
std::string_view firstCharacter(std::string_view text) {
  return text.substr(0, characterLength(text));
}

std::string_view lastCharacter(std::string_view text) {
  for (size_t length = 1; length <= std::min<size_t>(text.size(), 4); ++length)
    if (std::string_view tail = text.substr(text.size() - length); characterLength(tail) == length)
      return tail;
  return {};
}

bool isSpace(std::string_view character) {
  return !character.empty() &&
         u_isUWhiteSpace(static_cast<UChar32>(utf8::unchecked::peek_next(character.begin())));
}

bool isInWord(std::string_view character) {
  // Never freed, since a loader's threads may outlive `main`.
  static const auto *const Word =
      new Pattern(Pattern::regex("[" + std::string(WordCharacters) + "]"));
  return !Word->matches(character).empty();
}

size_t leadingSpace(std::string_view text) {
  size_t length = 0;
  for (std::string_view next; isSpace(next = firstCharacter(text.substr(length)));)
    length += next.size();
  return length;
}

} // namespace

bool isBlank(std::string_view text) { return leadingSpace(text) == text.size(); }

void AddedTokens::add(const std::string &spelling, const AddedToken &token) {
  if (spelling.empty())
    return;
  tokens[spelling] = token;
  std::vector<size_t> &known = lengths[static_cast<uint8_t>(spelling[0])];
  auto place = std::ranges::lower_bound(known, spelling.size(), std::greater());
  if (place == known.end() || *place != spelling.size())
    known.insert(place, spelling.size());
}

AddedTokens::Match AddedTokens::startOf(std::string_view text) const {
  for (size_t length : lengths[static_cast<uint8_t>(text[0])])
    if (auto found = tokens.find(text.substr(0, length)); found != tokens.end())
      return {{0, found->first.size()}, &found->second};
  return {{}, nullptr};
}

std::vector<AddedTokens::Match> AddedTokens::matches(std::string_view text,
                                                     std::string_view guard) const {
  std::vector<Match> found;
  for (size_t at = 0; at < text.size() && !tokens.empty();) {
    auto [span, token] = startOf(text.substr(at));
    span = {at, at + span.end};
    at = std::max(span.end, at + 1);
    std::string_view rest = text.substr(at);
    if (!token || (!guard.empty() && rest.starts_with(guard)))
      continue;
    if (token->isSingleWord &&
        (isInWord(lastCharacter(text.substr(0, span.begin))) || isInWord(firstCharacter(rest))))
      continue;
    size_t taken = found.empty() ? 0 : found.back().span.end;
    for (std::string_view last; token->stripsLeft && span.begin > taken &&
                                isSpace(last = lastCharacter(text.substr(0, span.begin)));)
      span.begin -= last.size();
    if (token->stripsRight)
      span.end += leadingSpace(rest);
    // A token of white space may lie in what the one before has swallowed.
    if (!token->stripsLeft || span.end > taken)
      found.push_back({span, token});
  }
  return found;
}

} // namespace nc::hf
