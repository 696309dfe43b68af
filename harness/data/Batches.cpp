#include "harness/data/Batches.h"

#include "harness/data/Text.h"
#include "runtime/support/Error.h"
#include "runtime/support/Random.h"

#include <algorithm>
#include <cmath>

namespace nc {
namespace {

/// Starting a thread costs as much as a tiny step, so each makes batches of about this many tokens.
constexpr int64_t TokensAhead = 1 << 16;

} // namespace

Batch::Batch(int64_t rows, int64_t length)
    : tokens(ElementType::I32, {rows, length}), targets(ElementType::I32, {rows, length}) {
  std::ranges::fill(targets.as<int32_t>(), -1);
}

void Batch::setRow(int64_t row, std::span<const uint32_t> ids, uint64_t column) {
  int32_t *inputs = tokens.as<int32_t>().data() + row * tokens.shape[1] + column;
  int32_t *outputs = targets.as<int32_t>().data() + row * tokens.shape[1] + column;
  for (size_t i = 0; i + 1 < ids.size(); ++i) {
    inputs[i] = static_cast<int32_t>(ids[i] & ~Uncounted);
    outputs[i] = ids[i + 1] & Uncounted ? -1 : static_cast<int32_t>(ids[i + 1]);
  }
}

BatchLoader::BatchLoader(const Corpus &corpus, Split split, const BatchOptions &options,
                         DataPosition start)
    : corpus(corpus), end(split.text), options(options), consumed(std::move(start)),
      made(consumed) {
  uint64_t rowTokens = options.length + 1;
  if (options.mode == RowMode::Packed) {
    packer.emplace(corpus, split, options.length, options.seed);
    if (made.row >= packer->rowsPerEpoch())
      throw Error("the checkpoint's position lies past the end of the data");
  } else if (end < rowTokens) {
    throw Error("the data is too short: it has " + withCommas(end) +
                " tokens to train on, and one row takes " + withCommas(rowTokens));
  } else if (options.mode == RowMode::Cropped) {
    const CorpusSummary &summary = corpus.summary();
    if (summary.tokens / std::max<uint64_t>(summary.documents, 1) > 64 * rowTokens)
      throw Error("cropping would drop nearly all of the data, whose documents average over 64 "
                  "rows each; use --pack, or split them with --separator");
    cropper.emplace(corpus, end, made.cropped);
    kept = Cropper::keptShare(corpus, end, rowTokens);
  }
  startBatches();
}

uint64_t BatchLoader::batchesLeftInEpoch(uint64_t row) const {
  return (packer->rowsPerEpoch() - row + options.rows - 1) / options.rows;
}

double BatchLoader::batchesForEpochs(double epochs) const {
  // A product such as 0.1 * 30 lies a little above the whole number that is meant.
  auto roundUp = [](double batches) { return std::ceil(batches * (1 - 1e-15)); };
  if (!packer) {
    auto perBatch = static_cast<double>(options.rows * (options.length + cropper.has_value()));
    return roundUp(epochs * kept * static_cast<double>(end) / perBatch);
  }
  // The batches so far may have been of another size.
  uint64_t perEpoch = batchesPerEpoch();
  uint64_t done = (consumed.epoch + 1) * perEpoch - batchesLeftInEpoch(consumed.row);
  return roundUp(epochs * static_cast<double>(perEpoch)) - static_cast<double>(done) +
         static_cast<double>(consumed.batches);
}

void BatchLoader::addPackedRows(Batch &batch) {
  // Nearly empty, an epoch's last batch would give its few tokens the weight of a whole step.
  uint64_t batches = batchesLeftInEpoch(made.row);
  uint64_t count = (packer->rowsPerEpoch() - made.row + batches - 1) / batches;
  std::vector<uint32_t> ids;
  for (int64_t row = 0; std::cmp_less(row, count); ++row) {
    uint64_t column = 0;
    for (const Packer::Piece &piece : packer->row(made.epoch, made.row++)) {
      ids.resize(piece.length + !piece.endsDocument);
      corpus.read(piece.start, ids);
      if (piece.endsDocument)
        ids.push_back(corpus.endOfText() | (piece.isChat ? Uncounted : 0));
      ids.resize(std::min<uint64_t>(ids.size(), options.length + 1 - column));
      batch.setRow(row, ids, column);
      column += piece.length;
    }
  }
  if (made.row == packer->rowsPerEpoch()) {
    made.row = 0;
    ++made.epoch;
  }
}

BatchLoader::Prepared BatchLoader::makeBatch() {
  Batch batch(options.rows, options.length);
  Random random(options.seed, made.batches++);
  if (packer) {
    addPackedRows(batch);
    return {std::move(batch), made};
  }
  std::vector<uint32_t> ids(options.length + 1);
  for (int64_t row = 0; row < options.rows; ++row) {
    if (cropper)
      cropper->fill(ids);
    else
      corpus.read(random.below(end - options.length), ids);
    batch.setRow(row, ids);
  }
  if (cropper)
    made.cropped = cropper->position();
  return {std::move(batch), made};
}

void BatchLoader::startBatches() {
  pending = std::async(std::launch::async, [this] {
    size_t count = std::clamp<int64_t>(TokensAhead / (options.rows * options.length), 1, 32);
    corpus.verify();
    std::deque<Prepared> batches;
    while (batches.size() < count)
      batches.push_back(makeBatch());
    return batches;
  });
}

Batch BatchLoader::next() {
  if (ready.empty()) {
    ready = pending.get();
    startBatches();
  }
  Prepared first = std::move(ready.front());
  ready.pop_front();
  consumed = std::move(first.after);
  return std::move(first.batch);
}

} // namespace nc
