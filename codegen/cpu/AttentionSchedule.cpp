#include "codegen/cpu/AttentionSchedule.h"

namespace nc::cpu {

/// A multiple of every tile's rows.
constexpr int64_t KeyStep = 24;
constexpr int64_t UsualKeyBlock = 48;
/// From these lengths on, blocks of queries grow.
constexpr int64_t MiddlingLength = 256, LongLength = 1024;
/// Each split of a gradient has its own dK and dV in memory.
constexpr int64_t MostSplits = 1024;

AttentionSchedule::AttentionSchedule(const Site &site, mlir::Value q, mlir::Value k,
                                     Choices &choices)
    : target(site.target), threads(site.threads), batches(shapeOf(k)[0]), queries(shapeOf(q)[1]),
      keys(shapeOf(k)[1]), heads(shapeOf(q)[2]), keyHeads(shapeOf(k)[2]) {
  decideBlocks(choices);
  decideSplits(choices);
  masksEdgesOnly = choices.flag("mask_edges_only", true, [&] {
    return keys >= 4 * keyBlock ||
           picked(choices, false, "with {0}, nearly every block lies on the mask's edge",
                  counted(keys, "key"));
  });
  // Short heads are a few lines at a wide stride, which the processor cannot foresee.
  prefetches = choices.flag(
      "prefetch", splits == 1,
      [&] {
        int64_t bytes = 4 * queries * roundUp(shapeOf(k)[3], target.lanes) * (heads / keyHeads);
        return 16 * bytes <= target.cacheBytes &&
               picked(choices, true,
                      "a task's {0} KiB of queries leave room in L2 for the next one's",
                      ceilDiv(bytes, 1024));
      },
      "query_splits is 1");
}

void AttentionSchedule::decideBlocks(Choices &choices) {
  queryBlock = choices.number("block_queries", blocksOf(queries, target.lanes), [&] {
    if (queries >= LongLength)
      return picked(choices, std::max(target.panelWidth(), UsualKeyBlock),
                    "at {0} queries, wide blocks fetch the keys less often", queries);
    if (queries >= MiddlingLength)
      return picked(choices, target.panelWidth(),
                    "at {0} queries, a block is one register tile wide", queries);
    return picked(choices, std::min(2 * target.lanes, roundUp(queries, target.lanes)),
                  "at a length of {0}, narrow blocks compute fewer hidden scores", queries);
  });
  keyBlock = choices.number("block_keys", blocksOf(std::max(keys, UsualKeyBlock), KeyStep), [&] {
    return picked(choices, UsualKeyBlock, "a block of scores takes {0} KiB of L1",
                  ceilDiv(4 * UsualKeyBlock * queryBlock, 1024));
  });
}

void AttentionSchedule::decideSplits(Choices &choices) {
  int64_t most = std::min(ceilDiv(queries, queryBlock) * (heads / keyHeads), MostSplits);
  splits = choices.number("query_splits", Domain::between(1, most), [&] {
    auto busyPercent = [&](int64_t count) {
      return 100 * batches * keyHeads * count / roundUp(batches * keyHeads * count, threads);
    };
    int64_t count = 1;
    while (count < most && busyPercent(count) < 90)
      ++count;
    return picked(choices, count, "{0} in the batch, each in {1}, can keep {2} {3}% busy",
                  counted(batches * keyHeads, "key head"), counted(count, "task"),
                  counted(threads, "thread"), busyPercent(count));
  });
}

} // namespace nc::cpu
