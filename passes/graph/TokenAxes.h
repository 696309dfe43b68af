// Follows the axes that run over tokens through ops. The other axes of a tensor are one token's
// row.
#pragma once

#include "dialect/ir/Build.h"

namespace nc {

/// A set of axes, none of size 1. In order, they number the tokens.
class TokenAxes {
public:
  /// All but the last.
  static TokenAxes before(mlir::Value rows);

  bool operator==(const TokenAxes &) const = default;
  bool contains(int64_t axis) const { return (bits >> axis & 1) != 0; }
  bool empty() const { return bits == 0; }
  void insert(int64_t axis) { bits |= 1U << axis; }
  void erase(int64_t axis) { bits &= ~(1U << axis); }

  /// Those of `list` that stand at token axes, and the others.
  Shape tokensOf(llvm::ArrayRef<int64_t> list) const;
  Shape rowOf(llvm::ArrayRef<int64_t> list) const;
  /// Where an axis lies in the row.
  int64_t inRow(int64_t axis) const { return axis - llvm::popcount(bits & ((1U << axis) - 1)); }
  /// The same for each axis of a list, without the token axes.
  Shape inRow(llvm::ArrayRef<int64_t> axes) const;

private:
  unsigned bits = 0;
};

/// The token axes of an op's operands and of its result. An operand lacks those that it is repeated
/// along.
struct TokenFlow {
  llvm::SmallVector<TokenAxes, 3> operands;
  TokenAxes result;
};

/// Nothing if the op mixes tokens, or changes their order.
std::optional<TokenFlow> flowFromOperand(mlir::OpOperand &use, TokenAxes axes);
std::optional<TokenFlow> flowFromResult(mlir::Operation *op, TokenAxes axes);

/// A slice of the tokens, such as `[:, :-1]`: of `[outer, size, inner]`, a range of the middle
/// axis.
struct TokenSlice {
  int64_t outer, size, inner, start, length;
  bool operator==(const TokenSlice &) const = default;
};

/// Which of a matmul's tokens a tensor has, and where.
struct TokenLayout {
  TokenAxes axes;
  llvm::SmallVector<TokenSlice, 1> slices;
  bool operator==(const TokenLayout &) const = default;

  /// `value` as `[tokens..., row...]`. A token that it lacks gets the row of a neighbour, on which
  /// a loss is more likely to be finite than on zeros.
  mlir::Value toRows(Build &b, mlir::Value value, llvm::ArrayRef<int64_t> tokens) const;
  /// The other way.
  mlir::Value fromRows(Build &b, mlir::Value rows, llvm::ArrayRef<int64_t> shape) const;
};

} // namespace nc
