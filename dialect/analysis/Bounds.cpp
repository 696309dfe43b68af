#include "dialect/analysis/Bounds.h"

#include <cmath>

using namespace mlir;

namespace nc {

Bounds::Bounds(Region &region, std::optional<double> firstArgument)
    : result(region.front().getTerminator()->getOperand(0)) {
  if (firstArgument)
    known[region.getArgument(0)] = *firstArgument;
  for (Operation &op : region.front().without_terminator()) {
    Value value = op.getResult(0);
    if (!typeOf(value).getElementType().isF32())
      continue;
    auto operand = [&](unsigned index) { return of(op.getOperand(index)); };
    double bound = INFINITY;
    if (std::optional<double> constant = splatValue(value))
      bound = std::abs(*constant);
    else if (isa<NegOp, AbsOp, StopGradientOp>(op))
      bound = operand(0);
    else if (isa<TanhOp, SinOp>(op))
      bound = std::min(operand(0), 1.0);
    else if (auto softcap = dyn_cast<SoftcapOp>(op))
      bound = std::min<double>(operand(0), softcap.getCap().convertToFloat());
    else if (isa<SigmoidOp, CosOp, ErfOp>(op))
      bound = 1;
    else if (isa<AddOp, SubOp>(op))
      bound = operand(0) + operand(1);
    else if (isa<MulOp>(op))
      bound = operand(0) * operand(1);
    else if (isa<DivOp>(op) && splatValue(op.getOperand(1)))
      bound = operand(0) / operand(1);
    else if (isa<MaxOp, MinOp>(op))
      bound = std::max(operand(0), operand(1));
    else if (isa<SelectOp>(op))
      bound = std::max(operand(1), operand(2));
    if (std::isfinite(bound))
      known[value] = bound;
  }
}

double Bounds::of(Value value) const { return known.lookup_or(value, INFINITY); }

} // namespace nc
