// Builds primitives with inferred types, for the tracer, the gradient rules and the passes.
#pragma once

#include "dialect/Ops.h"

namespace nc {

/// Appends ops at one location. A view that would change nothing returns its input. Shapes are not
/// checked here: the verifier does that.
class Build {
public:
  using Value = mlir::Value;
  using Sizes = llvm::ArrayRef<int64_t>;

  Build(mlir::OpBuilder &builder, mlir::Location loc) : builder(builder), loc(loc) {}

  template <typename Op, typename... Args> Op op(Args &&...args) {
    return Op::create(builder, loc, std::forward<Args>(args)...);
  }

  Value splat(mlir::RankedTensorType type, double number);
  Value like(Value x, double number) { return splat(typeOf(x), number); }
  Value iota(Sizes shape, int64_t axis, mlir::Type element);

  Value add(Value a, Value b) { return op<AddOp>(a, b); }
  Value sub(Value a, Value b) { return op<SubOp>(a, b); }
  Value mul(Value a, Value b) { return op<MulOp>(a, b); }
  Value div(Value a, Value b) { return op<DivOp>(a, b); }
  Value add(Value a, double b) { return add(a, like(a, b)); }
  Value mul(Value a, double b) { return mul(a, like(a, b)); }
  Value compare(Predicate predicate, Value a, Value b) { return op<CompareOp>(predicate, a, b); }
  Value select(Value condition, Value a, Value b) { return op<SelectOp>(condition, a, b); }
  Value convert(Value x, mlir::Type element);

  Value broadcast(Value x, Sizes shape, Sizes axes);
  /// Repeats `x` along the trailing axes that `shape` adds.
  Value spread(Value x, Sizes shape);
  Value reshape(Value x, Sizes shape);
  Value transpose(Value x, Sizes order);
  /// Swaps the last two axes.
  Value flip(Value x);
  Value slice(Value x, int64_t axis, int64_t start, int64_t length);
  Value pad(Value x, int64_t axis, int64_t start, int64_t length);
  Value concat(mlir::ValueRange parts, int64_t axis);

  Value reduce(Reduction kind, Value x, Sizes axes);
  Value sumLast(Value x) { return reduce(Reduction::Sum, x, {rankOf(x) - 1}); }
  Value matmul(Value a, Value b, Precision reads = Precision::F32);

  mlir::OpBuilder &builder;
  mlir::Location loc;
};

} // namespace nc
