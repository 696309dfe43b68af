// Rows of tokens and their targets, drawn from a corpus.
#pragma once

#include "harness/data/Cropper.h"
#include "harness/data/Packer.h"
#include "runtime/format/HostTensor.h"

#include <deque>
#include <future>

namespace nc {

/// Both are i32 [rows, length]. A target of -1 is ignored.
struct Batch {
  /// With every target ignored.
  Batch(int64_t rows, int64_t length);
  /// Each id but the last is an input, and each but the first a target.
  void setRow(int64_t row, std::span<const uint32_t> ids, uint64_t column = 0);

  HostTensor tokens;
  HostTensor targets;
};

/// How rows are made: at random offsets, by a `Packer`, or by a `Cropper`.
enum class RowMode : uint8_t { Windows, Packed, Cropped };

/// All that decides which batches are yet to come, beside the seed.
struct DataPosition {
  uint64_t batches = 0;
  /// Of the next packed row.
  uint64_t epoch = 0;
  uint64_t row = 0;
  Cropper::Position cropped;
};

struct BatchOptions {
  int64_t rows = 1;
  int64_t length = 1;
  uint64_t seed = 0;
  RowMode mode = RowMode::Windows;
};

/// Makes batches on another thread, while those before them are in use.
class BatchLoader {
public:
  /// Of all that lies before `split`. Only packed rows may hold chats. Throws if no row can be
  /// made.
  BatchLoader(const Corpus &corpus, Split split, const BatchOptions &options, DataPosition start);

  /// Throws if a token file has changed. A packed batch holds rows of one epoch alone, which are
  /// spread evenly over its batches. Any other row is empty.
  Batch next();
  /// After the batches that `next` has returned.
  const DataPosition &position() const { return consumed; }

  /// How many there are to train on.
  uint64_t tokens() const { return packer ? packer->tokens() : end; }
  /// Of packed rows.
  uint64_t batchesPerEpoch() const { return batchesLeftInEpoch(0); }
  /// Of the tokens that are read. Only cropping drops any.
  double keptShare() const { return kept; }
  /// The value of `position().batches` after so many passes over the data.
  double batchesForEpochs(double epochs) const;

private:
  struct Prepared {
    Batch batch;
    DataPosition after;
  };
  uint64_t batchesLeftInEpoch(uint64_t row) const;
  void addPackedRows(Batch &batch);
  Prepared makeBatch();
  void startBatches();

  const Corpus &corpus;
  /// Of the text.
  uint64_t end;
  BatchOptions options;
  double kept = 1;
  DataPosition consumed;
  std::deque<Prepared> ready;
  // Only the thread that makes a batch changes these.
  DataPosition made;
  std::optional<Packer> packer;
  std::optional<Cropper> cropper;
  /// Last, so that its thread has ended before the rest is destroyed.
  std::future<std::deque<Prepared>> pending;
};

} // namespace nc
