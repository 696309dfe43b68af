#include "harness/data/Packer.h"

#include "runtime/support/Error.h"
#include "runtime/support/Random.h"

#include <algorithm>
#include <map>

namespace nc {
namespace {

using Piece = Packer::Piece;
using Row = Packer::Row;

/// A pool has about this many rows of tokens.
constexpr uint64_t PoolRows = 8192;
/// A longer text is dealt to the pools in pieces of this many rows, so that it fills none alone.
constexpr uint64_t PieceRows = 16;

/// Unlike std::shuffle, the same with every library.
template <typename Item> void shuffle(std::span<Item> items, Random &random) {
  for (size_t left = items.size(); left > 1; --left)
    std::swap(items[left - 1], items[random.below(left)]);
}

/// Best fit. Lengths and kinds alone decide how many rows come out, whatever the order of pieces.
class BestFit {
public:
  BestFit(std::span<const Piece> pieces, uint64_t length) : length(length) {
    for (const Piece &piece : pieces) {
      Shelf &opening = piece.isChat ? chats : texts;
      (piece.isChat || piece.startsDocument ? opening : rests)[piece.length].push_back(piece);
    }
  }

  bool isDone() const { return chats.empty() && texts.empty() && rests.empty(); }

  Row nextRow(Random &random) {
    Row row;
    uint64_t room = length;
    // Behind another document, a rest would read as more of that one.
    if (!rests.empty())
      room -= place(row, take(rests, rests.rbegin()->first), room);
    size_t firstWhole = row.size();
    bool onlyChats = row.empty();
    while (room > 0) {
      // A chat's last token needs no place at the row's end.
      uint64_t chat = longestUpTo(chats, room + onlyChats);
      uint64_t text = longestUpTo(texts, room);
      if (chat == 0 && text == 0)
        break;
      onlyChats &= chat >= text;
      row.push_back(chat >= text ? take(chats, chat) : take(texts, text));
      room -= std::min<uint64_t>(row.back().length, room);
    }
    // Otherwise a short document would never be seen at a row's start.
    shuffle(std::span(row).subspan(firstWhole), random);
    if (room > 0 && !texts.empty())
      place(row, take(texts, texts.rbegin()->first), room);
    return row;
  }

private:
  /// Pieces by their length.
  using Shelf = std::map<uint64_t, std::vector<Piece>>;

  static uint64_t longestUpTo(const Shelf &shelf, uint64_t limit) {
    auto longer = shelf.upper_bound(limit);
    return longer == shelf.begin() ? 0 : std::prev(longer)->first;
  }

  static Piece take(Shelf &shelf, uint64_t size) {
    auto alike = shelf.find(size);
    Piece piece = alike->second.back();
    alike->second.pop_back();
    if (alike->second.empty())
      shelf.erase(alike);
    return piece;
  }

  /// Adds as much of a text as there is room for, and returns how much that is.
  uint64_t place(Row &row, Piece text, uint64_t room) {
    if (text.length > room) {
      auto left = static_cast<uint32_t>(text.length - room);
      rests[left].push_back({text.start + room, left, false, false, text.endsDocument});
      text.length -= left;
      text.endsDocument = false;
    }
    row.push_back(text);
    return text.length;
  }

  uint64_t length;
  Shelf chats;
  Shelf texts;
  Shelf rests;
};

} // namespace

Packer::Packer(const Corpus &corpus, Split end, uint64_t length, uint64_t seed)
    : length(length), seed(seed) {
  uint64_t most = std::min<uint64_t>(PieceRows * length, UINT32_MAX);
  LeftOutChats chatsLeftOut;
  pieces.reserve(corpus.documentCount());
  for (size_t i = 0; i < corpus.documentCount(); ++i) {
    Document document = corpus.document(i);
    if (document.isChat && (document.start >= end.chats || !chatsLeftOut.admit(document, length)))
      continue;
    uint64_t stop = document.isChat ? document.end() : std::min(document.end(), end.text);
    for (uint64_t start = document.start; start < stop; start += most) {
      uint64_t size = std::min(most, stop - start);
      pieces.push_back({start, static_cast<uint32_t>(size), document.isChat,
                        start == document.start && document.hasBos,
                        start + size == document.end()});
      tokenCount += size;
    }
  }
  if (pieces.empty())
    throw Error(chatsLeftOut.explain("no target of the data counts", length));

  Random random(seed);
  shuffle(std::span(pieces), random);
  for (size_t next = 0; next < pieces.size();) {
    Pool pool{next};
    for (uint64_t size = 0; next < pieces.size() && size < PoolRows * length; ++next)
      size += pieces[next].length;
    pool.end = next;
    pool.rows = pack(pool, 0).size();
    rowCount += pool.rows;
    pools.push_back(pool);
  }
}

std::vector<Row> Packer::pack(const Pool &pool, uint64_t epoch) const {
  Random random(Random(seed, epoch + 1).next(), pool.begin);
  std::vector<Piece> sample(pieces.data() + pool.begin, pieces.data() + pool.end);
  shuffle(std::span(sample), random);
  std::vector<Row> packed;
  for (BestFit fit(sample, length); !fit.isDone();)
    packed.push_back(fit.nextRow(random));
  shuffle(std::span(packed), random);
  return packed;
}

const Row &Packer::row(uint64_t epoch, uint64_t index) {
  if (epoch != rowsEpoch || index < firstRow || index >= firstRow + rows.size()) {
    std::vector<Pool> order = pools;
    Random random(seed, epoch + 1);
    shuffle(std::span(order), random);
    auto pool = order.begin();
    for (firstRow = 0; firstRow + pool->rows <= index; ++pool)
      firstRow += pool->rows;
    rows = pack(*pool, epoch);
    rowsEpoch = epoch;
  }
  return rows[index - firstRow];
}

} // namespace nc
