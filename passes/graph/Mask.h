// Finds the range of keys that the masks in a score function leave visible.
#pragma once

#include "dialect/Ops.h"
#include "dialect/ir/KeyRange.h"

namespace nc {

/// The masks of a score region whose third argument is the query's index.
class ScoreMask {
public:
  ScoreMask(mlir::Region &score, int64_t queries, int64_t keys);
  /// Finds none in an op that has a range already.
  explicit ScoreMask(AttentionOp op);

  /// Why the masks are not known to hide the same keys as `range`, or an empty string.
  llvm::StringRef refusal;
  KeyRange range;

  bool isRange() const { return refusal.empty() && range.hidesKeys(); }
  /// Moves the masks from the region to the op's range, so that kernels skip the hidden keys.
  /// Declines, with false, if a score could be large enough to outweigh a finite mask.
  bool harden(AttentionOp op);
  /// The range, with how large the dot products may be for it to hold.
  std::optional<FiniteMask> asFiniteMask();

private:
  bool holdsFor(std::optional<double> dotBound);
  void extract(mlir::Region &score, int64_t queries, int64_t keys);

  /// The score function without its masks.
  mlir::Region rest;
  /// The least that a mask takes from a score.
  double depth = 0;
};

} // namespace nc
