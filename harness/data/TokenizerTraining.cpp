#include "harness/data/TokenizerTraining.h"

#include "harness/data/Text.h"
#include "harness/data/WordSplitter.h"
#include "runtime/support/Error.h"

#include <algorithm>
#include <queue>
#include <unordered_map>
#include <utility>

namespace nc {
namespace {

using Counts = std::unordered_map<std::string, int64_t>;

std::vector<std::string> commonestCharacters(Counts counts, size_t limit) {
  counts[std::string(ReplacementCharacter)] = INT64_MAX;
  std::vector<std::pair<int64_t, std::string>> ranked;
  for (const auto &[character, count] : counts)
    ranked.emplace_back(-count, character);
  std::ranges::sort(ranked);
  std::vector<std::string> pieces;
  for (size_t i = 0; i < std::min(limit, ranked.size()); ++i)
    pieces.push_back(ranked[i].second);
  std::ranges::sort(pieces);
  return pieces;
}

/// Keeps the count of every pair of neighbours, and after a merge revisits only the words that held
/// it.
class Merger {
public:
  explicit Merger(const Counts &counts) {
    for (int byte = 0; byte < 256; ++byte)
      idOf(std::string(1, static_cast<char>(byte)));
    for (const auto &[text, count] : counts) {
      const auto *bytes = reinterpret_cast<const uint8_t *>(text.data());
      words.push_back({{bytes, bytes + text.size()}, count});
      for (size_t i = 1; i < text.size(); ++i)
        add(bytes[i - 1], bytes[i], count, words.size() - 1);
    }
  }

  std::vector<std::string> run(size_t limit) {
    while (pieces.size() < limit) {
      std::optional<Pair> pair = commonest();
      if (!pair)
        break;
      auto left = static_cast<uint32_t>(*pair >> 32);
      auto right = static_cast<uint32_t>(*pair);
      uint32_t merged = idOf(pieces[left] + pieces[right]);
      for (uint32_t word : std::exchange(pairs[*pair].words, {}))
        mergeIn(word, left, right, merged);
    }
    return pieces;
  }

private:
  using Pair = uint64_t;
  struct Word {
    std::vector<uint32_t> ids;
    int64_t count;
  };
  struct Occurrences {
    int64_t count = 0;
    std::vector<uint32_t> words;
    bool hasGrown = false;
  };

  /// Two different merges can spell the same bytes, which must be one token.
  uint32_t idOf(const std::string &piece) {
    auto [known, isNew] = ids.emplace(piece, pieces.size());
    if (isNew)
      pieces.push_back(piece);
    return known->second;
  }

  void add(uint32_t left, uint32_t right, int64_t count, uint32_t word) {
    Pair pair = Pair{left} << 32 | right;
    Occurrences &seen = pairs[pair];
    seen.count += count;
    if (count < 0)
      return;
    if (seen.words.empty() || seen.words.back() != word)
      seen.words.push_back(word);
    if (!std::exchange(seen.hasGrown, true))
      grown.push_back(pair);
  }

  /// The queue holds counts that may since have fallen. Of equal counts the smallest pair wins.
  std::optional<Pair> commonest() {
    for (Pair pair : std::exchange(grown, {})) {
      pairs[pair].hasGrown = false;
      queue.emplace(pairs[pair].count, ~pair);
    }
    while (!queue.empty()) {
      auto [count, inverted] = queue.top();
      queue.pop();
      int64_t current = pairs[~inverted].count;
      if (current > 0 && current == count)
        return ~inverted;
      if (current > 0)
        queue.emplace(current, inverted);
    }
    return std::nullopt;
  }

  void mergeIn(uint32_t index, uint32_t left, uint32_t right, uint32_t merged) {
    auto &[tokens, count] = words[index];
    size_t kept = 0;
    for (size_t i = 0; i < tokens.size(); ++i) {
      if (i + 1 == tokens.size() || tokens[i] != left || tokens[i + 1] != right) {
        tokens[kept++] = tokens[i];
        continue;
      }
      add(left, right, -count, index);
      if (kept > 0) {
        add(tokens[kept - 1], left, -count, index);
        add(tokens[kept - 1], merged, count, index);
      }
      if (i + 2 < tokens.size()) {
        add(right, tokens[i + 2], -count, index);
        add(merged, tokens[i + 2], count, index);
      }
      tokens[kept++] = merged;
      ++i;
    }
    tokens.resize(kept);
  }

  std::vector<std::string> pieces;
  std::unordered_map<std::string, uint32_t> ids;
  std::vector<Word> words;
  std::unordered_map<Pair, Occurrences> pairs;
  std::vector<Pair> grown;
  std::priority_queue<std::pair<int64_t, Pair>> queue;
};

} // namespace

Tokenizer trainTokenizer(Tokenizer::Kind kind, uint32_t size, const TextFiles &files) {
  bool isBpe = kind == Tokenizer::Kind::Bpe;
  uint32_t least = SpecialCount + (isBpe ? 256 : 2);
  if (size < least)
    throw Error("this kind of tokenizer needs a vocabulary of at least " + std::to_string(least));
  Counts counts;
  WordSplitter splitter;
  auto count = [&](std::string_view text) {
    if (isBpe)
      return splitter.split(text, [&](std::string_view word) { ++counts[std::string(word)]; });
    while (!text.empty()) {
      size_t length = characterLength(text);
      if (length > 0)
        ++counts[std::string(text.substr(0, length))];
      text.remove_prefix(std::max<size_t>(length, 1));
    }
  };
  for (const std::string &path : files.paths)
    readPassages(path, files.separator, [&](Passage passage) {
      passage.foldSystem();
      for (const Part &part : passage.parts)
        count(part.text);
    });
  size_t limit = size - SpecialCount;
  return {kind, isBpe ? Merger(counts).run(limit) : commonestCharacters(std::move(counts), limit)};
}

} // namespace nc
