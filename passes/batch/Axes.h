// Follows one axis of a function's inputs, such as the batch, through its ops.
#pragma once

#include "dialect/Ops.h"
#include "mlir/IR/IRMapping.h"

namespace nc {

/// The way to cut `op` in which the given operand is cut along `axis`, if there is one. The
/// followed axis has `length` positions; a tensor's axis may hold a run of elements for each.
std::optional<AxisMap> cutByOperand(mlir::Operation *op, unsigned operand, int64_t axis,
                                    int64_t length);

/// The same for the op that gives `value` as its only result.
std::optional<AxisMap> cutByResult(mlir::Value value, int64_t axis, int64_t length);

/// Builds ops again with another length of the followed axis.
class AxisResizer {
public:
  AxisResizer(mlir::OpBuilder &builder, int64_t length, int64_t newLength)
      : builder(builder), length(length), newLength(newLength) {}

  mlir::RankedTensorType resized(mlir::Value value, int64_t axis) const;

  /// Whether a value that does not come from the inputs is the same at every position of `axis`, as
  /// a broadcast weight or a mask is.
  static bool isUniform(mlir::Value value, int64_t axis, int64_t length);

  /// The counterpart of an operand: what `map` has for it, or a uniform value built again.
  mlir::Value operand(mlir::Value value, int64_t axis);
  mlir::Operation *clone(mlir::Operation *op, const AxisMap &cut);

  /// Records the counterpart of `value` as cut along `axis`.
  void map(mlir::Value value, int64_t axis, mlir::Value counterpart) {
    counterparts[{value, axis}] = counterpart;
  }

private:
  mlir::OpBuilder &builder;
  int64_t length;
  int64_t newLength;
  llvm::DenseMap<std::pair<mlir::Value, int64_t>, mlir::Value> counterparts;
};

/// The batch axis of each argument of an entry, and the batch size; 0 if there is none, or if the
/// inputs disagree.
std::pair<Shape, int64_t> batchAxesOf(mlir::func::FuncOp entry);

/// A weight's gradient flattens the rows of its two factors, and no axis of `[time * batch]` is the
/// batch. Flattens such factors as `[batch * time]`, which changes only the order of the sum.
void flattenBatchFirst(mlir::func::FuncOp entry);

} // namespace nc
