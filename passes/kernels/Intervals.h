// Interval arithmetic on a scalar region, built as ops on tensors.
#pragma once

#include "dialect/ir/Build.h"

#include <cmath>

namespace nc {

/// Tensors of f32, whatever the type that they bound: a truth is 0 or 1. A NaN bounds nothing.
struct Interval {
  mlir::Value low, high;
};

/// Bounds the values of a region for many ranges of its arguments at once.
class Intervals {
public:
  /// Gives the bounds of an argument, which broadcast to the shape. For a row, of all its elements.
  using Argument = std::function<Interval(unsigned)>;

  Intervals(Build &build, llvm::ArrayRef<int64_t> shape, Argument argument)
      : b(build), type(mlir::RankedTensorType::get(shape, build.builder.getF32Type())),
        argument(std::move(argument)) {}

  Interval of(mlir::Value value);

private:
  Interval build(mlir::Operation *op);
  Interval compare(Predicate predicate, Interval x, Interval y);
  Interval sum(Interval x, Interval y);
  Interval product(Interval x, Interval y);
  Interval negated(Interval x) { return {b.op<NegOp>(x.high), b.op<NegOp>(x.low)}; }
  mlir::Value number(double value) { return b.splat(type, value); }
  Interval anything() { return {number(-INFINITY), number(INFINITY)}; }

  Build &b;
  mlir::RankedTensorType type;
  Argument argument;
  llvm::DenseMap<mlir::Value, Interval> known;
};

} // namespace nc
