// Rows of tokens and their targets, drawn from a corpus.
#pragma once

#include "harness/Corpus.h"
#include "runtime/HostTensor.h"

#include <deque>
#include <future>

namespace nc {

/// The tokens [begin, end) of a corpus.
struct TokenRange {
  const Corpus *corpus = nullptr;
  uint64_t begin = 0;
  uint64_t end = 0;

  uint64_t size() const { return end - begin; }
};

/// Both are i32 [rows, length]. A target of -1 is ignored.
struct Batch {
  /// With every target ignored.
  Batch(int64_t rows, int64_t length);
  /// Each id but the last is an input, and each but the first a target.
  void setRow(int64_t row, std::span<const uint32_t> ids);

  HostTensor tokens;
  HostTensor targets;
};

/// All that decides which batches are yet to come, beside the seed.
struct DataPosition {
  uint64_t batches = 0;
  /// When packing: the offset of the next document, and those of the documents that wait for a row.
  uint64_t cursor = 0;
  std::vector<uint64_t> waiting;
};

struct BatchOptions {
  int64_t rows = 1;
  int64_t length = 1;
  uint64_t seed = 0;
  /// If set, rows are packed from documents that start with this id. Otherwise each is a window at
  /// a random offset.
  std::optional<uint32_t> bos;
};

/// Makes batches on another thread, while those before them are in use.
class BatchLoader {
public:
  /// Throws if the range cannot fill a row.
  BatchLoader(TokenRange range, const BatchOptions &options, DataPosition start);

  Batch next();
  /// After the batches that `next` has returned.
  const DataPosition &position() const { return consumed; }

private:
  struct Document {
    uint64_t start;
    uint64_t length;
  };
  struct Prepared {
    Batch batch;
    DataPosition after;
  };
  Document documentAt(uint64_t start) const;
  void packRow(std::span<uint32_t> row);
  Prepared makeBatch();
  void startBatches();

  TokenRange range;
  BatchOptions options;
  DataPosition consumed;
  std::deque<Prepared> ready;
  // Only the thread that makes a batch uses these.
  uint64_t made;
  uint64_t cursor;
  std::vector<Document> waiting;
  /// Last, so that its thread has ended before the rest is destroyed.
  std::future<std::deque<Prepared>> pending;
};

} // namespace nc
