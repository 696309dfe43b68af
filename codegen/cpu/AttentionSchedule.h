// How attention and its gradient are cut into tasks and blocks.
#pragma once

#include "codegen/cpu/Schedules.h"

namespace nc::cpu {

struct AttentionSchedule {
  AttentionSchedule(const Site &site, mlir::Value q, mlir::Value k, Choices &choices);

  int64_t tasks() const { return batches * keyHeads * splits; }

  const Target &target;
  int64_t threads, batches, queries, keys, heads, keyHeads;
  /// The sides of a block of scores.
  int64_t queryBlock = 0, keyBlock = 0;
  /// Tasks that share the queries of one key head.
  int64_t splits = 1;
  /// Whether blocks in which every query sees every key get code without the mask.
  bool masksEdgesOnly = false;
  /// Whether a task asks for the rows of its thread's next one.
  bool prefetches = false;

private:
  void decideBlocks(Choices &choices);
  void decideSplits(Choices &choices);
};

} // namespace nc::cpu
