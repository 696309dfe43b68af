// What the operands and results of nc.linear_loss are, and its primitives for any run of tokens.
#pragma once

#include "dialect/ir/Build.h"

namespace nc {

/// Whether the region of `nc.linear_loss` may hold `op`.
bool isRowOp(mlir::Operation *op);

struct LinearLoss {
  mutable LinearLossOp op;

  size_t heads() const { return op.getXs().size(); }
  llvm::ArrayRef<int64_t> tokens() const { return shapeOf(op.getXs().front()).drop_back(); }
  int64_t count() const { return product(tokens()); }
  /// Of all heads together.
  int64_t classes() const;

  llvm::ArrayRef<int64_t> wrt() const { return op.getWrt().value_or(llvm::ArrayRef<int64_t>()); }
  mlir::ResultRange values() const { return op.getResults().drop_back(wrt().size()); }
  mlir::ResultRange gradients() const { return op.getResults().take_back(wrt().size()); }

  bool isWeight(size_t operand) const { return heads() <= operand && operand < 2 * heads(); }
  /// Whether the operand starts with the tokens' axes.
  bool isPerToken(size_t operand) const;
  /// Whether the result does. Any other is a sum over the tokens.
  bool givesPerToken(size_t result) const {
    return result < values().size() || isPerToken(wrt()[result - values().size()]);
  }
  /// The argument of the region that an operand leads to.
  size_t argumentOf(size_t operand) const {
    return operand < heads() ? operand : operand - heads();
  }

  /// Joins the tokens' axes of `value` into one.
  mlir::Value flatten(Build &b, mlir::Value value) const;

  /// The results for `operands`, in which one axis runs over any number of tokens. `flipped` has
  /// the transpose of each weight, and `products` those of each head that need not be computed.
  llvm::SmallVector<mlir::Value> build(Build &b, mlir::ValueRange operands,
                                       mlir::ValueRange flipped,
                                       llvm::ArrayRef<mlir::Value> products = {}) const;
};

} // namespace nc
