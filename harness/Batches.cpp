#include "harness/Batches.h"

#include "harness/Text.h"
#include "runtime/Error.h"
#include "runtime/Random.h"

#include <algorithm>

namespace nc {
namespace {

constexpr size_t WaitingDocuments = 1000;
/// Starting a thread costs as much as a tiny step, so each makes batches of about this many tokens.
constexpr int64_t TokensAhead = 1 << 16;

} // namespace

Batch::Batch(int64_t rows, int64_t length)
    : tokens(ElementType::I32, {rows, length}), targets(ElementType::I32, {rows, length}) {
  std::ranges::fill(targets.as<int32_t>(), -1);
}

void Batch::setRow(int64_t row, std::span<const uint32_t> ids) {
  int32_t *inputs = tokens.as<int32_t>().data() + row * tokens.shape[1];
  int32_t *outputs = targets.as<int32_t>().data() + row * tokens.shape[1];
  for (size_t i = 0; i + 1 < ids.size(); ++i) {
    inputs[i] = static_cast<int32_t>(ids[i] & ~Uncounted);
    outputs[i] = ids[i + 1] & Uncounted ? -1 : static_cast<int32_t>(ids[i + 1]);
  }
}

BatchLoader::BatchLoader(TokenRange range, const BatchOptions &options, DataPosition start)
    : range(range), options(options), consumed(std::move(start)), made(consumed.batches),
      cursor(consumed.cursor) {
  uint64_t rowTokens = options.length + 1;
  if (range.size() < rowTokens)
    throw Error("the data is too short: it has " + withCommas(range.size()) +
                " tokens to train on, and one row takes " + withCommas(rowTokens));
  const CorpusSummary &summary = range.corpus->summary();
  if (options.bos && summary.tokens / std::max<uint64_t>(summary.documents, 1) > 64 * rowTokens)
    throw Error("packing would drop nearly all of the data: its " + withCommas(summary.documents) +
                " documents average over 64 rows each; split them with --separator");
  for (uint64_t offset : consumed.waiting)
    waiting.push_back(documentAt(offset));
  startBatches();
}

BatchLoader::Document BatchLoader::documentAt(uint64_t start) const {
  uint32_t block[256];
  for (uint64_t at = start + 1; at < range.size(); at += std::size(block)) {
    std::span ids(block, std::min<uint64_t>(std::size(block), range.size() - at));
    range.corpus->read(range.begin + at, ids);
    auto bos = std::ranges::find(ids, options.bos, [](uint32_t id) { return id & ~Uncounted; });
    if (bos != ids.end())
      return {start, at + (bos - ids.begin()) - start};
  }
  return {start, range.size() - start};
}

/// Takes the longest document that fits, or else the start of the shortest.
void BatchLoader::packRow(std::span<uint32_t> row) {
  while (!row.empty()) {
    while (waiting.size() < WaitingDocuments) {
      waiting.push_back(documentAt(cursor));
      cursor = (cursor + waiting.back().length) % range.size();
    }
    auto best = std::ranges::min_element(waiting, {}, [&](const Document &document) {
      return document.length <= row.size() ? row.size() - document.length : document.length;
    });
    size_t taken = std::min(best->length, row.size());
    range.corpus->read(range.begin + best->start, row.first(taken));
    row = row.subspan(taken);
    waiting.erase(best);
  }
}

BatchLoader::Prepared BatchLoader::makeBatch() {
  Batch batch(options.rows, options.length);
  Random random(options.seed, made++);
  std::vector<uint32_t> ids(options.length + 1);
  for (int64_t row = 0; row < options.rows; ++row) {
    if (options.bos)
      packRow(ids);
    else
      range.corpus->read(range.begin + random.below(range.size() - options.length), ids);
    batch.setRow(row, ids);
  }
  range.corpus->release();
  DataPosition after{made, cursor};
  for (const Document &document : waiting)
    after.waiting.push_back(document.start);
  return {std::move(batch), std::move(after)};
}

void BatchLoader::startBatches() {
  pending = std::async(std::launch::async, [this] {
    size_t count = std::clamp<int64_t>(TokensAhead / (options.rows * options.length), 1, 32);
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
