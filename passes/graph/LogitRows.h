// Finds all that a graph computes from each token's logits alone.
//
//   logits = x @ w + bias           holds logits   |
//   lse    = logsumexp(logits)      one a token    | the function of a row
//   z      = lse * lse              one a token    |
//   term   = z * mask               left outside, as its gradient does not need z
//   loss   = sum(term)              left outside, as it mixes tokens
//
// No value that holds logits may be read outside, but as a result of the function around it.
#pragma once

#include "passes/graph/TokenAxes.h"

namespace nc {

class LogitRows {
public:
  explicit LogitRows(MatmulOp product);

  /// Null for a value that is no part of the function.
  const TokenLayout *layoutOf(mlir::Value value) const;
  /// Whether rows of this shape are about as large as those of the logits.
  bool isWide(llvm::ArrayRef<int64_t> row) const { return 2 * product(row) > classes; }

  /// The matmuls whose rows the function reads.
  llvm::SmallVector<MatmulOp, 2> heads;
  /// Its values that are read outside.
  llvm::SmallVector<mlir::Value> results;
  /// Reductions of its values over both a row and some tokens.
  llvm::SmallVector<ReduceOp> totals;
  /// The ops outside that depend on it, in order.
  llvm::SmallVector<mlir::Operation *> later;

  /// Set if an op outside needs whole logits.
  mlir::Operation *obstacle = nullptr;
  std::string reason;

private:
  struct Member {
    TokenLayout layout;
    bool holdsLogits = false;
  };

  /// These return false once they have found another head or an obstacle.
  bool walk();
  bool visit(mlir::Operation *op);
  /// Makes `op` a member, or says why it cannot be one.
  llvm::StringRef admit(mlir::Operation *op, mlir::OpOperand &use);
  bool findHead(mlir::Value value);
  void leaveOutLinearEnds();
  bool holdsLogits(mlir::Value value) const { return members.lookup(value).holdsLogits; }
  bool isMember(mlir::Operation *op) const;
  bool readsInside(mlir::Operation *op) const;

  int64_t classes;
  llvm::DenseMap<mlir::Value, Member> members;
  /// The members and all that depends on them, in order.
  llvm::SetVector<mlir::Operation *> reached;
};

} // namespace nc
