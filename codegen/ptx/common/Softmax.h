// The online softmax of a warp's queries, over one tile of keys after another.
#pragma once

#include "codegen/ptx/common/AttentionScores.h"

namespace nc::ptx {

class Softmax {
public:
  Softmax(Phase &phase, const AttentionProblem &problem, const Index &batch, const Index &head,
          Int firstQuery, int64_t queries);

  /// Turns dot products into weights that are not yet divided by their sum, times their gates.
  /// Returns what each of the thread's rows of earlier sums must be multiplied by; nothing if the
  /// scores are bounded.
  Code::Values weigh(Fragment &scores, Int firstKey);
  /// Divides by the sums of the weights, and stores their logarithms.
  void finish(Fragment &mixed, Memory lse);

  /// What a loop over the tiles must carry.
  Code::Values state() const { return joined({totals, maxima}); }
  void restore(llvm::ArrayRef<llvm::Value *> values) {
    maxima.assign(values.drop_front(totals.size()));
    totals.assign(values.take_front(totals.size()));
  }

  // Of one of the thread's rows.
  Int queryOf(int64_t row) const { return firstQuery + warp.firstRow + Fragment::rowOffset(row); }
  llvm::Value *maximumOf(int64_t row) const { return maxima[row]; }
  llvm::Value *totalOf(int64_t row) { return overRow(totals[row]); }
  /// Adds up what the lanes that share a row hold.
  llvm::Value *overRow(llvm::Value *part);

private:
  Code::Values score(Fragment &scores, Int firstKey);

  Phase &phase;
  GpuCode &code;
  Maths maths;
  WarpProduct warp;
  const AttentionProblem &problem;
  Index batch, head;
  Int firstQuery;
  FragmentScores function;
  /// For each of the thread's rows. Bounded scores have no maxima.
  Code::Values totals, maxima;
  double scale;
};

} // namespace nc::ptx
