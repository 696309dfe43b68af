// Finds the range of keys that the masks in a score function leave visible.
#pragma once

#include "dialect/Ops.h"
#include "dialect/ir/KeyRange.h"

namespace nc {

/// A constant this low is taken for a mask.
constexpr double HiddenScore = -1e7;

/// The masks of a score region whose third argument is the query's index.
class ScoreMask {
public:
  ScoreMask(mlir::Region &score, int64_t queries, int64_t keys);
  /// Finds none in an op that has a range already.
  explicit ScoreMask(AttentionOp op);

  /// Whether the masks are known to hide the same keys as `range`, and never a whole row.
  bool isComplete = true;
  KeyRange range;

  bool isRange() const { return isComplete && range.hidesKeys(); }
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

/// Gives a range to an op whose region takes the query's index.
void setRange(AttentionOp op, const KeyRange &range);

/// For masks that are not complete, in an op without a range. Gives it one outside which every
/// score is minus infinity, and leaves the rest of the masks in the region.
void narrowKeys(AttentionOp op);

/// The op's range. If it has none, the keys that count unless a row's scores are all as low as a
/// finite mask.
KeyRange likelyKeys(AttentionOp op);

} // namespace nc
