// Finds the values that a kernel may not compute twice.
#pragma once

#include "dialect/Ops.h"

namespace nc {

/// Whether `value` is compared with a maximum for equality, as the gradient of a maximum does. Two
/// loops that compute it may round differently, and then no element would be equal, so the maximum
/// and the comparison must both read it from memory.
inline bool isComparedWithMax(mlir::Value value, int depth = 0) {
  auto shows = [](mlir::Operation *op) { return isView(op) || llvm::isa_and_nonnull<PadOp>(op); };
  auto isMax = [&](mlir::Value x) {
    while (shows(x.getDefiningOp()))
      x = x.getDefiningOp()->getOperand(0);
    auto reduce = x.getDefiningOp<ReduceOp>();
    return reduce && reduce.getKind() == Reduction::Max;
  };
  return llvm::any_of(value.getUses(), [&](mlir::OpOperand &use) {
    if (shows(use.getOwner()))
      return depth < 16 && isComparedWithMax(use.getOwner()->getResult(0), depth + 1);
    auto compare = llvm::dyn_cast<CompareOp>(use.getOwner());
    return compare && compare.getPredicate() == Predicate::Eq &&
           isMax(compare->getOperand(1 - use.getOperandNumber()));
  });
}

} // namespace nc
