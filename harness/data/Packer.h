// Packs documents into rows, so that an epoch holds each counted token exactly once as a target.
//
// A token has a place in a row, with the next one as its target. That of a text's last token is a
// BOS, and a chat's last token has none. With ^ for a BOS, the chat ^qa$ and the text
// ^tuvwx, rows of 7 could be:
//
//   inputs   ^ q a $ ^ t u      v w x . . . .      A chat is never cut. Text fills what is left,
//   targets  . a $ . t u v      w x ^ . . . .      and its rest starts another row.
#pragma once

#include "harness/data/Split.h"

namespace nc {

class Packer {
public:
  /// Consecutive tokens of one document.
  struct Piece {
    uint64_t start;
    uint32_t length;
    bool isChat;
    bool startsDocument;
    bool endsDocument;
  };
  using Row = std::vector<Piece>;

  /// Of all that lies before `end`. Throws if no target counts.
  Packer(const Corpus &corpus, Split end, uint64_t length, uint64_t seed);

  /// The same in every epoch.
  uint64_t rowsPerEpoch() const { return rowCount; }
  uint64_t tokens() const { return tokenCount; }

  /// Quick if the rows are taken in order. The pieces have `length` tokens at most, or one more if
  /// the last is a chat.
  const Row &row(uint64_t epoch, uint64_t index);

private:
  /// A random sample of the pieces that is packed by itself, anew in each epoch.
  struct Pool {
    size_t begin;
    size_t end;
    uint64_t rows;
  };
  std::vector<Row> pack(const Pool &pool, uint64_t epoch) const;

  uint64_t length;
  uint64_t seed;
  std::vector<Piece> pieces;
  std::vector<Pool> pools;
  uint64_t rowCount = 0;
  uint64_t tokenCount = 0;

  /// The rows of the pool that was packed last, and where they stand.
  std::vector<Row> rows;
  uint64_t rowsEpoch = 0;
  uint64_t firstRow = 0;
};

} // namespace nc
