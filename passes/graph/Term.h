// Looks through reshapes, transposes and broadcasts, so that a rule need not know their spelling.
//
// Number the elements of a tensor in row-major order, and write each number as digits in a mixed
// radix. A chain of views only gives each digit a stride in its source:
//
//   view of x : tensor<2x3>     layout, as (size, stride)
//   reshape to 3x2              (6, 1)
//   transpose to 3x2            (3, 1) (2, 3)
//   broadcast to 2x4x3          (2, 3) (4, 0) (3, 1)
//
// A pointwise op keeps the numbering, so its operands are read under the same layout.
#pragma once

#include "dialect/ir/Build.h"

namespace nc {

struct Digit {
  int64_t size;
  int64_t stride;
  bool operator==(const Digit &) const = default;
};

/// From the most significant digit to the least.
using Layout = llvm::SmallVector<Digit, 4>;

/// One digit for each axis of a row-major tensor.
Layout rowMajor(llvm::ArrayRef<int64_t> shape);

/// The one spelling of a layout: no digit of size 1, and no neighbours that could be one digit.
Layout normalized(llvm::ArrayRef<Digit> layout);

/// The layout of a view `outer` of a view `inner`, unless their digits cut across each other.
std::optional<Layout> compose(llvm::ArrayRef<Digit> outer, llvm::ArrayRef<Digit> inner);

inline bool isRepeated(llvm::ArrayRef<Digit> layout) {
  return llvm::all_of(layout, [](Digit digit) { return digit.stride == 0; });
}

/// A tensor of no particular shape, as a layout over the value behind its views.
class Term {
public:
  explicit Term(mlir::Value value) : Term(value, {{sizeOf(value), 1}}) {}
  Term(mlir::Value value, llvm::ArrayRef<Digit> layout);

  bool operator==(const Term &) const = default;

  mlir::Value value() const { return source; }
  const Layout &layout() const { return digits; }
  int64_t size() const;
  mlir::Operation *op() const { return source.getDefiningOp(); }
  template <typename Op> Op as() const { return source.getDefiningOp<Op>(); }
  std::optional<double> splat() const { return splatValue(source); }

  /// An operand of the op, which must have the shape of its result.
  Term operand(unsigned index) const { return {op()->getOperand(index), digits}; }
  /// What the table yields, if this is an `nc.table`.
  std::optional<Term> tableBody() const;

  /// Whether this is a mere reshape of the value.
  bool inOrder() const { return isRowsOf(1); }
  /// Whether this is the value in order, with each element repeated `width` times.
  bool isRowsOf(int64_t width) const;
  /// Whether each run of `width` elements is a whole row of the value.
  bool keepsRows(int64_t width) const;

  /// Builds the views that give this tensor, with the shape `shape`.
  mlir::Value build(Build &build, llvm::ArrayRef<int64_t> shape) const;

private:
  mlir::Value source;
  Layout digits;
};

/// `term` times `factor`.
struct Scaled {
  Term term;
  double factor;
};

/// Splits a negation, or a product or quotient with a constant, into its two parts.
std::optional<Scaled> matchScaled(const Term &term);

/// The same for a chain of any number of such ops.
Scaled stripScales(const Term &term);

} // namespace nc
