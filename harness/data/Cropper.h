// nanochat's packer for pretraining. Every row is full, and every document in it starts at its BOS.
#pragma once

#include "harness/data/Corpus.h"

namespace nc {

/// Reads the documents before `end` in their order, again and again.
class Cropper {
public:
  /// The offset of the next document, and those of the documents that wait for a row.
  struct Position {
    uint64_t cursor = 0;
    std::vector<uint64_t> waiting;
  };

  Cropper(const Corpus &corpus, uint64_t end, const Position &start);

  /// Takes the longest document that fits, or else the start of the shortest, whose rest it drops.
  void fill(std::span<uint32_t> row);
  Position position() const;

  /// The share of the tokens that rows of `size` keep, measured on some thousands of documents.
  static double keptShare(const Corpus &corpus, uint64_t end, uint64_t size);

private:
  struct Waiting {
    uint64_t start;
    uint64_t length;
  };
  Waiting documentAt(uint64_t start) const;
  Waiting takeFor(uint64_t room);

  const Corpus &corpus;
  uint64_t end;
  uint64_t cursor;
  std::vector<Waiting> waiting;
};

} // namespace nc
