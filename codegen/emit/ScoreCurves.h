// Folds a gentle score function and the softmax's exponential into one polynomial.
#pragma once

#include "codegen/emit/Polynomial.h"
#include "dialect/analysis/Bounds.h"

namespace nc {

/// In the dot product: exp(score), and then whatever else the region yields.
using ScoreCurves = llvm::SmallVector<Polynomial, 2>;

/// Nothing unless the region is a smooth function of a bounded dot product alone, and short
/// polynomials match it to the precision of f32.
std::optional<ScoreCurves> fitScoreCurves(mlir::Region &score, const Bounds &bounds);

struct ScoreFunction;

/// The same for just the score and its derivative by the dot product, whatever else is yielded.
std::optional<ScoreCurves> fitScoreCurves(const ScoreFunction &function, const Bounds &bounds);

} // namespace nc
