// What the schedules of attention's gradient share.
#pragma once

#include "codegen/ptx/Attention.h"

namespace nc::ptx {

struct GradientProblem : AttentionProblem {
  GradientProblem(KernelBuilder &builder, AttentionGradOp op)
      : AttentionProblem(builder, op), op(op), dout(builder, op.getDout(), op.getReads()),
        statisticsStride(roundUp(q.length, 8)),
        statistics(builder.allocate(4 * batches * heads * 2 * statisticsStride)),
        fusesShift(tensorCores && scale) {}

  /// The first of a head's two rows of statistics.
  Index statisticsOf(const Index &batch, const Index &head) const {
    return (batch * heads + head) * (2 * statisticsStride);
  }

  AttentionGradOp op;
  Heads dout;
  int64_t statisticsStride;
  /// For each head, a row of lse and a row of out . dout, the mean of the weights' gradients.
  Memory statistics;
  /// Whether lse is stored as the term that one FMA adds to a scaled dot product.
  bool fusesShift;
};

/// Adds the phase that fills `problem.statistics`.
void buildStatistics(KernelBuilder &builder, const GradientProblem &problem);

/// The softmax's gradient for a warp's own queries, or keys, against tiles of the other side.
class ScoreGradient {
public:
  ScoreGradient(Phase &phase, const GradientProblem &problem, bool ownsKeys, const Index &batch,
                const Index &head, Int firstOwn, int64_t lines);

  /// Turns dot products into weights, and the weights' gradients into the dot products'. A warp
  /// that owns keys finds the tile's two rows of statistics in shared memory, `stride` bytes apart.
  void derive(Fragment &weights, Fragment &slopes, Int firstStreamed, Int queryHead, Int rows,
              int64_t stride);

private:
  Int ownLine(int64_t row) const { return firstOwn + warp.firstRow + Fragment::rowOffset(row); }
  /// The query and the key of an element of the scores.
  std::pair<Int, Int> pairAt(Int firstStreamed, int64_t row, int64_t column) const {
    Int other = firstStreamed + warp.firstColumn + Fragment::columnOffset(column);
    return ownsKeys ? std::pair(other, ownLine(row)) : std::pair(ownLine(row), other);
  }
  void mask(Int firstStreamed, Fragment &weights, Fragment &slopes);

  GpuCode &code;
  Maths maths;
  WarpProduct warp;
  const GradientProblem &problem;
  bool ownsKeys;
  Int firstOwn;
  /// lse and the centre, for the thread's own queries or the two that it is at.
  std::array<Code::Values, 2> statistics;
};

} // namespace nc::ptx
