#include "harness/data/Split.h"

#include "harness/data/Text.h"

#include <algorithm>
#include <fmt/core.h>
#include <utility>

namespace nc {
namespace {

constexpr uint64_t MaxHeldOut = 1 << 20;

/// The start of the last documents of one kind that come nearest to a twentieth of that kind.
uint64_t startOfLastDocuments(const Corpus &corpus, bool chats, uint64_t length) {
  auto sizeOf = [&](const Document &document) -> uint64_t {
    bool usable = document.isChat == chats && (!chats || LeftOutChats().admit(document, length));
    return usable ? document.length : 0;
  };
  uint64_t total = 0;
  for (size_t i = 0; i < corpus.documentCount(); ++i)
    total += sizeOf(corpus.document(i));
  uint64_t start = corpus.size();
  uint64_t held = 0;
  uint64_t cost = 0;
  for (size_t i = corpus.documentCount(); i-- > 0;) {
    Document document = corpus.document(i);
    uint64_t size = sizeOf(document);
    if (size == 0)
      continue;
    // A chat takes a whole row to validate.
    cost += chats ? length : size;
    if (20 * held + 10 * size > total || cost > MaxHeldOut)
      break;
    held += size;
    start = document.start;
  }
  return start;
}

/// Just past the first blank line in the first half of what follows `start`, or else `start`.
uint64_t nextParagraph(const Corpus &corpus, uint64_t start) {
  std::vector<uint32_t> ids((corpus.size() - start) / 2);
  corpus.read(start, ids);
  auto blank = std::ranges::search_n(ids, 2, uint32_t{'\n'});
  return blank.empty() ? start : start + (blank.end() - ids.begin());
}

} // namespace

Split holdOut(const Corpus &corpus, const Tokenizer &tokenizer, uint64_t length) {
  uint64_t size = corpus.size();
  Split split{startOfLastDocuments(corpus, false, length),
              startOfLastDocuments(corpus, true, length)};
  if (corpus.hasChats())
    return split;
  if (split.text == size) {
    // The last document is too large a share. Up to a quarter, it is held out whole all the same.
    Document last = corpus.document(corpus.documentCount() - 1);
    bool whole = last.length <= std::min(size / 4, MaxHeldOut);
    split.text = whole ? last.start : size - std::min(size / 20, MaxHeldOut);
    // Byte tokens have no BOS: a blank line parts the documents of a file.
    if (!whole && tokenizer.kind() == Tokenizer::Kind::Bytes &&
        corpus.summary().documents > corpus.documentCount())
      split.text = nextParagraph(corpus, split.text);
  }
  return size - split.text < 2 || split.text <= length ? Split::atEnd(corpus) : split;
}

bool LeftOutChats::admit(const Document &chat, uint64_t length) {
  if (!chat.hasTarget) {
    ++withoutTarget;
    return false;
  }
  // The last token is only a target.
  uint64_t needed = chat.length - 1;
  if (needed <= length)
    return true;
  ++tooLong;
  shortest = std::min(shortest, needed);
  longest = std::max(longest, needed);
  return false;
}

std::vector<std::string> LeftOutChats::describe(uint64_t length) const {
  std::vector<std::string> lines;
  if (tooLong > 0)
    lines.push_back(
        fmt::format("{} too long for a row of {} tokens (", countOf(tooLong, "chat"), length) +
        (shortest == longest ? fmt::format("a length of {} is needed)", longest)
                             : fmt::format("the shortest needs a length of {}, and the longest {})",
                                           shortest, longest)));
  if (withoutTarget > 0)
    lines.push_back(countOf(withoutTarget, "chat") + " in which no token counts");
  return lines;
}

std::string LeftOutChats::explain(std::string message, uint64_t length) const {
  const char *joint = ": it has ";
  for (const std::string &line : describe(length))
    message += std::exchange(joint, ", and ") + line;
  return message;
}

ValidationRows::ValidationRows(const Corpus &corpus, Split from, uint64_t length)
    : corpus(&corpus), length(length) {
  bool afterText = false;
  for (size_t i = 0; i < corpus.documentCount(); ++i) {
    Document document = corpus.document(i);
    uint64_t start = document.isChat ? document.start : std::max(document.start, from.text);
    bool taken = document.isChat ? start >= from.chats && chatsLeftOut.admit(document, length)
                                 : start < document.end();
    if (taken && afterText && !document.isChat)
      stretches.back().end = document.end();
    else if (taken)
      stretches.push_back({start, document.end()});
    afterText = taken && !document.isChat;
  }
  for (Stretch &stretch : stretches) {
    stretch.firstRow = rows;
    rows += (stretch.end - stretch.start + length - 2) / length;
    tokenCount += stretch.end - stretch.start;
  }
}

std::vector<uint32_t> ValidationRows::read(uint64_t row) const {
  const Stretch &stretch = *(std::ranges::upper_bound(stretches, row, {}, &Stretch::firstRow) - 1);
  uint64_t start = stretch.start + (row - stretch.firstRow) * length;
  std::vector<uint32_t> ids(std::min(length + 1, stretch.end - start));
  corpus->read(start, ids);
  return ids;
}

} // namespace nc
