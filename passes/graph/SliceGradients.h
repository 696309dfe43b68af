// The gradient of a tensor that is read in many slices, as an unrolled scan reads its input. A pad
// of the whole size for each slice would take time that grows with the square of their number.
#pragma once

#include "dialect/ir/Build.h"

namespace nc {

class SliceGradients {
public:
  /// To be called for each op that passes gradients, before any other method.
  void note(mlir::Operation *op);

  /// Keeps the gradient of a slice that is one of many, and says whether it did.
  bool hold(SliceOp slice, mlir::Value gradient);

  /// Joins what was kept for the slices of `x` into few terms of its gradient.
  llvm::SmallVector<mlir::Value> release(Build &build, mlir::Value x);

private:
  struct Part {
    int64_t start;
    mlir::Value gradient;
  };

  static mlir::Value sum(Build &build, llvm::MutableArrayRef<Part> parts, int64_t axis,
                         int64_t length);

  /// Both by the tensor and the axis.
  llvm::DenseMap<std::pair<mlir::Value, int64_t>, int64_t> counts;
  llvm::DenseMap<std::pair<mlir::Value, int64_t>, llvm::SmallVector<Part>> held;
};

} // namespace nc
