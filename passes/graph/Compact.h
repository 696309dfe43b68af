// The numbers of a tensor that depends on no input, and the formulas that give them back.
#pragma once

#include "dialect/interpreter/Interpreter.h"
#include "dialect/ir/Build.h"

#include <variant>

namespace nc {

/// A tensor with size 1 on each axis along which it repeats. Position ids of `[batch, time]` take
/// `time` numbers.
struct Compact {
  Shape shape;
  Elements elements;

  /// Finds the axes along which the elements repeat.
  static Compact of(llvm::ArrayRef<int64_t> shape, Elements elements);
  /// The elements of a tensor that repeats this one up to `whole`.
  Elements expand(llvm::ArrayRef<int64_t> whole) const;
};

/// `constant` plus each coordinate times its slope, in whole numbers. An axis of size 1 has slope
/// 0.
struct Affine {
  int64_t constant = 0;
  Shape slopes;

  /// Whether all values within `shape` lie in `[low, high]`.
  bool staysWithin(llvm::ArrayRef<int64_t> shape, int64_t low, int64_t high) const;
};

/// `inside` where `low <= i - j` and either `i - j <= high` or `j < leading`, and else `outside`.
/// Causal masks and windows are such bands. Without a column axis, j is 0.
struct Band {
  int64_t rowAxis, columnAxis;
  int64_t low, high, leading;
  double inside, outside;
};

std::optional<Affine> findAffine(const Compact &x);

using Formula = std::variant<double, Affine, Band>;

std::optional<Formula> findFormula(const Compact &x, mlir::Type element);

/// Builds `x` from iotas, or as a dense constant if it has no formula, and repeats it up to `type`.
mlir::Value buildCompact(Build &b, const Compact &x, const std::optional<Formula> &formula,
                         mlir::RankedTensorType type);

} // namespace nc
