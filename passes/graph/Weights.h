// Finds the softmaxes in the left operand of a matmul, and what is done to their weights.
#pragma once

#include "passes/graph/Term.h"

namespace nc {

/// A softmax over the last axis, in any spelling that attention can stand for.
struct Weights {
  /// The op that gives them, before any guard.
  mlir::Operation *op;
  /// The same after it.
  Term term;
  Term scores;
  /// Whether a row of hidden keys gives zeros and not NaN.
  bool isGuarded = false;
  /// Builds each row's sum of weights from its log-sum-exp. Empty without a sink, where that is 1.
  std::function<mlir::Value(Build &, mlir::Value)> buildShare;

  llvm::ArrayRef<int64_t> shape() const { return shapeOf(op->getResult(0)); }
};

/// One thing that is done to each weight, and is linear in it.
struct WeightStep {
  enum Kind : uint8_t { Multiply, Divide, KeepIf, KeepUnless };

  /// `by` stands for the term, in the shape of `x`.
  mlir::Value apply(Build &build, mlir::Value x, mlir::Value by) const;

  Kind kind;
  Term term;
};

struct Summand {
  Weights weights;
  bool isNegated = false;
  /// In the order in which they are done.
  llvm::SmallVector<WeightStep, 2> steps;
};

/// A tensor that pointwise ops compute from softmaxes.
struct Mixture {
  /// Empty if `operand` holds no softmax.
  static std::optional<Mixture> of(mlir::Value operand);

  /// A sum of these, if it is linear in the weights. If not, this is just the first softmax.
  llvm::SmallVector<Summand, 1> summands;
  bool isLinear = true;
};

/// Whether the result of `op` reaches only the left operands of matmuls, through pointwise ops.
bool isOnlyMixed(mlir::Operation *op);

/// The ops in use that give `log(sum(exp(scores)))` for each row.
llvm::SmallVector<mlir::Operation *> findLogSumExps(const Weights &weights);

/// Spells a sink whose value is a row of zeros as one whose column is dropped. Returns the matmul
/// that then stands for `mixer`, which is `mixer` itself if it has no such sink.
MatmulOp dropZeroValues(MatmulOp mixer);

/// If `op` divides `exp(x) @ v` by a number for each row, has it divide the powers instead. Returns
/// that division, which may be a softmax, or null.
mlir::Operation *divideBeforeMixing(mlir::Operation *op);

} // namespace nc
