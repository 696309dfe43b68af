// What the schedules of attention's gradient share.
#pragma once

#include "codegen/ptx/common/AttentionScores.h"

namespace nc::ptx {

struct GradientProblem : AttentionProblem {
  GradientProblem(KernelBuilder &builder, AttentionGradOp op)
      : AttentionProblem(builder, op), op(op), dout(builder, op.getDout(), op.getReads()),
        statisticsStride(roundUp(q.length, 8)),
        statistics(builder.allocate(4 * batches * heads * statisticsRows() * statisticsStride)) {}

  /// A query's weights are 2^((score - Shift) * scale * log2(e) + Bias), and `Centre` is the mean
  /// of their gradients, less that of its lse. Bounded scores take no shift.
  enum Statistic : uint8_t { Bias, Centre, Shift };
  int64_t statisticsRows() const { return bounded() ? 2 : 3; }
  /// The first of a head's rows of statistics.
  Index statisticsOf(const Index &batch, const Index &head) const {
    return (batch * heads + head) * (statisticsRows() * statisticsStride);
  }
  /// Stores one query's, in the order of `Statistic`. The lse's gradient is taken off here.
  void storeStatistics(Phase &phase, const Index &batch, const Index &head, const Index &query,
                       llvm::ArrayRef<Value *> values) const;
  Value *lseOf(Phase &phase, const Index &batch, const Index &head, const Index &query) const;

  AttentionGradOp op;
  Heads dout;
  int64_t statisticsStride;
  /// For each head, a row of each `Statistic`.
  Memory statistics;
};

/// Adds the phase that fills `problem.statistics` from lse and out.
void buildStatistics(KernelBuilder &builder, const GradientProblem &problem);

/// What one score adds to the gradient of each learned capture; 0 if it is hidden or past an end.
struct LearnedTerms {
  /// The thread's own numbers for it.
  int64_t row, column;
  ScoreCode score;
  Code::Values terms;
};

/// The softmax's gradient for a warp's own queries, or keys, against tiles of the other side.
class ScoreGradient {
public:
  ScoreGradient(Phase &phase, const GradientProblem &problem, bool ownsKeys, const Index &batch,
                const Index &head, Int firstOwn, int64_t lines);

  /// In place, turns dot products into weights times their gates, and dP into dS, the dot products'
  /// gradients. A warp that owns keys finds the tile's rows of statistics in shared memory,
  /// `stride` bytes apart.
  void derive(Fragment &weights, Fragment &dS, Int firstStreamed, Int queryHead, Int rows,
              int64_t stride, std::vector<LearnedTerms> *learned = nullptr);

private:
  Int ownLine(int64_t row) const { return firstOwn + warp.firstRow + Fragment::rowOffset(row); }
  /// The query and the key of an element of the scores.
  std::pair<Int, Int> pairAt(Int firstStreamed, int64_t row, int64_t column) const {
    Int other = firstStreamed + warp.firstColumn + Fragment::columnOffset(column);
    return ownsKeys ? std::pair(other, ownLine(row)) : std::pair(ownLine(row), other);
  }
  void mask(Int firstStreamed, Fragment &weights, Fragment &dS);

  GpuCode &code;
  Maths maths;
  WarpProduct warp;
  const GradientProblem &problem;
  bool ownsKeys;
  Index head;
  Int firstOwn;
  FragmentScores function;
  /// For the thread's own queries or the two that it is at.
  std::array<Code::Values, 3> statistics;
};

} // namespace nc::ptx
