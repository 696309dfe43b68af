// Works out the values of a block that depend on no input, where that is cheap and exact.
#pragma once

#include "passes/graph/Compact.h"

#include <memory>

namespace nc {

/// Computes a value only when it is asked for, and never along an axis that only repeats. Its
/// answers hold until an op is erased.
class FixedValues {
public:
  /// Must see each op after those that give its operands.
  void visit(mlir::Operation *op);

  bool contains(mlir::Value value) const { return depths.contains(value); }

  /// Null if the value is large, or if it needs rounding, which would depend on the precision.
  const Compact *numbersOf(mlir::Value value);

  /// For an i32. Sums of multiples need no numbers, so `row * length + position` may be of any
  /// size.
  std::optional<Affine> affineOf(mlir::Value value);

private:
  std::unique_ptr<Compact> compute(mlir::Operation *op);
  std::optional<Affine> combine(mlir::Operation *op);

  /// The longest chain of ops behind each value.
  llvm::DenseMap<mlir::Value, int> depths;
  llvm::DenseMap<mlir::Value, std::unique_ptr<Compact>> numbers;
  llvm::DenseMap<mlir::Attribute, std::unique_ptr<Compact>> constants;
  llvm::DenseMap<mlir::Value, std::optional<Affine>> forms;
  /// The elements that have been computed.
  int64_t work = 0;
};

} // namespace nc
