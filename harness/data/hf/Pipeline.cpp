#include "harness/data/hf/Pipeline.h"

#include "harness/data/Text.h"

#include <algorithm>

namespace nc::hf {

/// Hands on what lies between the matches, with its offset, and the matches.
template <typename TakeText, typename TakeMatch>
static void splitAt(const std::vector<AddedTokens::Match> &matches, std::string_view text,
                    const TakeText &takeText, const TakeMatch &takeMatch) {
  size_t done = 0;
  for (const AddedTokens::Match &match : matches) {
    if (done < match.span.begin)
      takeText(text.substr(done, match.span.begin - done), done);
    takeMatch(match);
    done = match.span.end;
  }
  if (done < text.size())
    takeText(text.substr(done), done);
}

std::vector<uint32_t> Pipeline::encode(std::string_view text, const EncodeOptions &options) const {
  std::vector<uint32_t> ids;
  auto takeText = [&](std::string_view rest, size_t offset) {
    bool continues = offset == 0 && options.continues;
    for (;; continues = true) {
      size_t valid = validLength(rest);
      encodeNormalized(rest.substr(0, valid), offset == 0 && !continues, continues, options.guard,
                       ids);
      if (valid == rest.size())
        return;
      // A byte that is not UTF-8 is a word of its own, or failing that U+FFFD.
      if (preTokenizer.isByteLevel())
        model.encode(spellBytes(rest.substr(valid, 1)), ids);
      else if (std::optional<uint32_t> id = model.fallbackFor(rest[valid]))
        ids.push_back(*id);
      else
        model.encode(ReplacementCharacter, ids);
      rest.remove_prefix(valid + 1);
    }
  };
  splitAt(rawTokens.matches(text, options.guard), text, takeText, [&](const auto &match) {
    if (options.anchors)
      options.anchors->push_back({match.span.begin, ids.size()});
    ids.push_back(match.token->id);
  });
  return ids;
}

void Pipeline::encodeNormalized(std::string_view text, bool isFirst, bool continues,
                                std::string_view guard, std::vector<uint32_t> &ids) const {
  std::string normalized = normalizer.apply(text, continues);
  splitAt(
      normalizedTokens.matches(normalized, guard), normalized,
      [&](std::string_view words, size_t offset) {
        encodeWords(words, isFirst && offset == 0, guard, ids);
      },
      [&](const auto &match) { ids.push_back(match.token->id); });
}

void Pipeline::encodeWords(std::string_view text, bool isFirst, std::string_view guard,
                           std::vector<uint32_t> &ids) const {
  auto encodeWord = [&](std::string_view word) { model.encode(word, ids); };
  if (guard.empty())
    return preTokenizer.split(text, isFirst, encodeWord);
  auto before = std::ssize(ids);
  preTokenizer.split(Pattern::literal(std::string(guard)).replace(text, ""), isFirst, encodeWord);
  // In some vocabularies, merges lead to a marker too.
  std::vector<uint32_t> merged(ids.begin() + before, ids.end());
  ids.resize(before);
  for (uint32_t id : merged) {
    if (tokens[id].isMarker() && id != model.unknown())
      model.encodeCharacters(tokens[id].marker, ids);
    else
      ids.push_back(id);
  }
}

bool Pipeline::canCut(std::string_view before, std::string_view after) const {
  constexpr size_t Context = 512;
  before.remove_prefix(before.size() - std::min(before.size(), Context));
  after = after.substr(0, Context);
  std::vector<uint32_t> apart = encode(before);
  std::ranges::copy(encode(after, {.continues = true}), std::back_inserter(apart));
  return apart == encode(std::string(before).append(after));
}

std::string Pipeline::guard(std::string_view text, std::string_view mark, bool allMarkers) const {
  const AddedTokens &guarded = allMarkers ? markers : specials;
  std::string result;
  while (!text.empty()) {
    size_t length = std::max<size_t>(characterLength(text), 1);
    result.append(text, 0, length).append(guarded.startOf(text).token ? mark : "");
    text.remove_prefix(length);
  }
  if (normalizer.isEmpty() || validLength(result) < result.size())
    return result;
  for (const auto &[span, token] : normalizedTokens.matches(normalizer.apply(result, false), mark))
    if (allMarkers ? tokens[token->id].isMarker() : token->isSpecial)
      throw ChatRefused("a message has text that the tokenizer would normalize to the marker " +
                        quote(tokens[token->id].spelling));
  return result;
}

const ChatTemplate &Pipeline::chatTemplate() const {
  if (!ownTemplate)
    throw ChatRefused("the model has no chat template; to give it one, put a chat_template.jinja "
                      "beside its tokenizer.json");
  return *ownTemplate;
}

bool Pipeline::hasVocabularyOf(const Pipeline &other) const {
  auto hasAddedOf = [](const Pipeline &one, const Pipeline &another) {
    return std::ranges::all_of(
        another.added, [&](const auto &token) { return one.find(token.first) == token.second; });
  };
  return this == &other || (model.vocabulary() == other.model.vocabulary() &&
                            hasAddedOf(*this, other) && hasAddedOf(other, *this));
}

std::optional<uint32_t> Pipeline::find(std::string_view name) const {
  auto found = added.find(name);
  return found == added.end() ? model.find(name) : found->second;
}

} // namespace nc::hf
