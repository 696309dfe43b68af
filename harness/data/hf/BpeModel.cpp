#include "harness/data/hf/BpeModel.h"

#include "harness/data/Text.h"
#include "runtime/support/Error.h"

#include <algorithm>
#include <fmt/core.h>
#include <utility>

namespace nc::hf {

BpeModel::BpeModel(const Section &section) {
  if (section["type"].textOr("BPE") != "BPE")
    section.refuse();
  // Older files name no type.
  if (section["merges"].isNull())
    throw Error("the model has no \"merges\", and only BPE is supported");
  if (!section["dropout"].isNull() && !section["dropout"].isZero())
    section.refuse("with \"dropout\"");
  for (const char *affix : {"continuing_subword_prefix", "end_of_word_suffix"})
    if (!section[affix].textOr("").empty())
      section.refuse("with " + quote(affix));

  section["vocab"].forEachMember(
      [&](const std::string &token, Section id) { ids.emplace(token, id.number()); });
  readMerges(section["merges"]);
  if (section["byte_fallback"].flagOr(false))
    for (int byte = 0; byte < 256; ++byte)
      fallbacks[byte] = find(fmt::format("<0x{:02X}>", byte));
  if (!section["unk_token"].isNull()) {
    unknownId = find(section["unk_token"].text());
    lacksUnknown = !unknownId;
  }
  fusesUnknown = unknownId && section["fuse_unk"].flagOr(false);
  prefersWholeWords = section["ignore_merges"].flagOr(false);
}

/// A merge is a list of two tokens, or in older files one string with a space.
void BpeModel::readMerges(const Section &list) {
  auto idOf = [&](std::string_view token) {
    std::optional<uint32_t> id = find(token);
    if (!id)
      throw Error("a merge needs the token " + quote(token) + ", which the vocabulary lacks");
    return *id;
  };
  std::vector<Section> items = list.items();
  merges.reserve(items.size());
  uint32_t rank = 0;
  for (const Section &item : items) {
    std::string_view left, right;
    if (item.isText()) {
      std::string_view both = item.text();
      if (both.starts_with("#version"))
        continue;
      if (size_t space = both.find(' '); std::ranges::count(both, ' ') == 1) {
        left = both.substr(0, space);
        right = both.substr(space + 1);
      }
    } else if (std::vector<Section> pair = item.items(); pair.size() == 2) {
      left = pair[0].text();
      right = pair[1].text();
    }
    if (left.empty() || right.empty())
      throw Error(fmt::format("merge {} is not a pair of tokens", rank));
    merges[uint64_t{idOf(left)} << 32 | idOf(right)] = {rank,
                                                        idOf(std::string(left).append(right))};
    ++rank;
  }
}

std::optional<uint32_t> BpeModel::find(std::string_view token) const {
  auto found = ids.find(token);
  return found == ids.end() ? std::nullopt : std::optional(found->second);
}

const BpeModel::Merge *BpeModel::mergeOf(uint32_t left, uint32_t right) const {
  auto found = merges.find(uint64_t{left} << 32 | right);
  return found == merges.end() ? nullptr : &found->second;
}

void BpeModel::encodeCharacters(std::string_view word, std::vector<uint32_t> &output) const {
  // As in `tokenizers`, an unknown character is written only at the next known or unknown one.
  bool owesUnknown = false;
  auto settle = [&] {
    if (std::exchange(owesUnknown, false) && unknownId)
      output.push_back(*unknownId);
  };
  while (!word.empty()) {
    std::string_view character = word.substr(0, std::max<size_t>(characterLength(word), 1));
    word.remove_prefix(character.size());
    if (std::optional<uint32_t> id = find(character)) {
      settle();
      output.push_back(*id);
    } else if (std::ranges::all_of(character, [&](char c) { return fallbackFor(c).has_value(); })) {
      for (char byte : character)
        output.push_back(*fallbackFor(byte));
    } else if (lacksUnknown) {
      throw Error("the tokenizer lacks " + quote(character) + ", and its \"unk_token\" too");
    } else {
      if (!fusesUnknown)
        settle();
      owesUnknown = true;
    }
  }
  settle();
}

/// Joins the two neighbours of the lowest rank, leftmost first, until none have one. The heap keeps
/// a very long word from taking quadratic time.
void BpeModel::encode(std::string_view word, std::vector<uint32_t> &output) const {
  if (std::optional<uint32_t> whole = prefersWholeWords ? find(word) : std::nullopt)
    return output.push_back(*whole);
  size_t first = output.size();
  encodeCharacters(word, output);
  auto count = static_cast<uint32_t>(output.size() - first);
  if (count < 2)
    return;
  uint32_t *symbols = &output[first];

  constexpr uint32_t Gone = UINT32_MAX;
  struct Links {
    uint32_t previous, next;
  };
  struct Candidate {
    /// The rank, and then the position.
    uint64_t order;
    uint32_t id;
    bool operator<(const Candidate &other) const { return order > other.order; }
  };
  std::vector<Links> links(count + 1);
  std::vector<Candidate> candidates;
  candidates.reserve(count);
  auto mergeAt = [&](uint32_t at) {
    return links[at].next < count ? mergeOf(symbols[at], symbols[links[at].next]) : nullptr;
  };
  auto offer = [&](uint32_t at) {
    if (const Merge *merge = mergeAt(at)) {
      candidates.push_back({uint64_t{merge->rank} << 32 | at, merge->id});
      std::push_heap(candidates.begin(), candidates.end());
    }
  };
  for (uint32_t at = 0; at < count; ++at) {
    links[at] = {at - 1, at + 1};
    offer(at);
  }
  while (!candidates.empty()) {
    std::pop_heap(candidates.begin(), candidates.end());
    auto at = static_cast<uint32_t>(candidates.back().order);
    uint32_t id = candidates.back().id;
    candidates.pop_back();
    if (const Merge *merge = mergeAt(at); !merge || merge->id != id)
      continue;
    symbols[at] = id;
    links[at].next = std::exchange(links[links[at].next].next, Gone);
    links[links[at].next].previous = at;
    offer(at);
    if (at > 0)
      offer(links[at].previous);
  }
  for (uint32_t at = 0; at < count; at = links[at].next)
    output[first++] = symbols[at];
  output.resize(first);
}

} // namespace nc::hf
