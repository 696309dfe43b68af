// A score function with its masks taken out, so that a bound on the rest can spare the maximum.
#pragma once

#include "dialect/analysis/Bounds.h"
#include "dialect/ir/Attention.h"

namespace nc {

/// A mask is a select between a score, or a term of one, and a very low constant.
class SeenScore {
public:
  /// Null unless there are masks, and the score is at most SafeExponent in size where they allow
  /// it.
  static std::unique_ptr<SeenScore> of(const ScoreFunction &original, const Bounds &bounds);

  /// Yields what the original does wherever `condition` holds.
  ScoreFunction function() const { return withRegion(original, owner.get()->getRegion(0)); }

  mlir::Value condition;
  std::optional<Bounds> bounds;
  /// If not, a row that sees no key still has weights, and only the original gives those.
  bool isInfinite = true;

private:
  static ScoreFunction withRegion(const ScoreFunction &function, mlir::Region &region);
  explicit SeenScore(const ScoreFunction &original);
  void takeMasks(mlir::Value score, int depth);

  ScoreFunction original;
  mlir::OwningOpRef<mlir::Operation *> owner;
  llvm::SmallVector<std::pair<mlir::Value, bool>> masks;
};

} // namespace nc
