// Where products may be neither merged nor fused into sums.
#pragma once

#include "dialect/Ops.h"

namespace nc {

namespace attr {
/// On a subtraction whose left side another op also computes, and must get to the last bit.
constexpr llvm::StringLiteral Exact = "nc.exact";
} // namespace attr

/// Whether `op` is marked so, or shares a composite's region with an op that is.
inline bool roundsAsWritten(mlir::Operation *op) {
  auto isMarked = [](mlir::Operation &each) { return each.hasAttr(attr::Exact); };
  mlir::Operation *parent = op->getParentOp();
  return parent && parent->hasTrait<Composite>() ? llvm::any_of(*op->getBlock(), isMarked)
                                                 : isMarked(*op);
}

} // namespace nc
