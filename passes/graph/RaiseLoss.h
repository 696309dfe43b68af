// The parts of the rule raise-loss.
#pragma once

#include "passes/graph/Raise.h"

namespace nc {

/// Bounds each look at what reads the logits, which keeps the pass linear.
constexpr size_t MostRowOps = 512;

/// The ops shortly after a matmul that work on its rows, and what they suggest.
struct Readers {
  explicit Readers(MatmulOp product);

  bool suggestLoss() const { return hasLogSoftmax || hasManyClasses; }

  llvm::SetVector<mlir::Operation *> ops;
  bool hasLogSoftmax = false;
  /// Whether the rows are so much wider than those of `x` that keeping them would matter.
  bool hasManyClasses = false;
};

/// Whether the gradient of `op` needs none of its operands for which `varies` holds.
bool isLinear(mlir::Operation *op, llvm::function_ref<bool(mlir::Value)> varies);

/// Spells each lookup of one logit a row as `sum(select(iota == target, logits, 0))`, which fuses
/// with the softmax and has a pointwise gradient. Returns whether it changed anything.
bool spellPicksAsSums(mlir::Block &block);

/// The targets, if `sum` is such a pick along the last axis.
std::optional<Term> targetsPickedBy(ReduceOp sum);

/// Builds `nc.linear_loss`, and returns whether it did.
bool raiseLinearLosses(mlir::Block &block, const Rules &rules);

/// Gives all softmaxes, log-softmaxes and log-sum-exps in the region of `op` one stable spelling,
/// so that terms share their exponentials.
void shareSoftmaxes(LinearLossOp op, const Rules &rules);

} // namespace nc
