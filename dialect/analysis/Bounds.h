// Proves how large the values of a score or logit region can get.
#pragma once

#include "dialect/Ops.h"

namespace nc {

/// exp() of a number up to this size, sums of many, and products of two, all stay normal in f32, so
/// a softmax over such scores needs no maximum.
constexpr double SafeExponent = 32;

/// Upper bounds on the absolute values in a region of pointwise ops; infinite where none is known.
class Bounds {
public:
  Bounds(mlir::Region &region, std::optional<double> firstArgument);

  double of(mlir::Value value) const;
  /// The bound of the first value that the region yields.
  double ofResult() const { return of(result); }

private:
  llvm::DenseMap<mlir::Value, double> known;
  mlir::Value result;
};

} // namespace nc
