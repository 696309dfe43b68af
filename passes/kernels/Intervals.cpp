// Rounding is monotonic, so an op on the ends in f32 bounds what a kernel computes between them.
#include "passes/kernels/Intervals.h"

using namespace mlir;

namespace nc {

/// Integers below this are exact in f32, and have not wrapped.
static constexpr double LargestInteger = 0x1p24;

Interval Intervals::of(Value value) {
  if (auto found = known.find(value); found != known.end())
    return found->second;
  Interval x;
  if (auto given = dyn_cast<BlockArgument>(value)) {
    x = argument(given.getArgNumber());
    x = {b.spread(x.low, type.getShape()), b.spread(x.high, type.getShape())};
  } else {
    x = build(value.getDefiningOp());
  }
  if (typeOf(value).getElementType().isInteger(32) &&
      std::abs(splatValue(value).value_or(LargestInteger)) >= LargestInteger) {
    Value isExact = b.op<AndOp>(b.compare(Predicate::Gt, x.low, number(-LargestInteger)),
                                b.compare(Predicate::Lt, x.high, number(LargestInteger)));
    Interval any = anything();
    x = {b.select(isExact, x.low, any.low), b.select(isExact, x.high, any.high)};
  }
  return known[value] = x;
}

Interval Intervals::compare(Predicate predicate, Interval x, Interval y) {
  if (predicate == Predicate::Gt || predicate == Predicate::Ge)
    return compare(predicate == Predicate::Gt ? Predicate::Lt : Predicate::Le, y, x);
  Value isTrue, isFalse;
  if (predicate == Predicate::Lt || predicate == Predicate::Le) {
    isTrue = b.compare(predicate, x.high, y.low);
    isFalse = b.compare(predicate == Predicate::Lt ? Predicate::Ge : Predicate::Gt, x.low, y.high);
  } else {
    Value atMost = b.compare(Predicate::Le, x.high, y.low);
    isTrue = b.op<AndOp>(atMost, b.compare(Predicate::Le, y.high, x.low));
    Value below = b.compare(Predicate::Lt, x.high, y.low);
    isFalse = b.op<OrOp>(below, b.compare(Predicate::Lt, y.high, x.low));
    if (predicate == Predicate::Ne)
      std::swap(isTrue, isFalse);
  }
  Value low = b.convert(isTrue, type.getElementType());
  return {low, b.convert(b.op<NotOp>(isFalse), type.getElementType())};
}

/// A hidden score stays hidden, however little is known of what is added to it.
Interval Intervals::sum(Interval x, Interval y) {
  Value hidden = number(-INFINITY);
  Value first = b.compare(Predicate::Eq, x.high, hidden);
  Value isHidden = b.op<OrOp>(first, b.compare(Predicate::Eq, y.high, hidden));
  Value low = b.add(x.low, y.low);
  return {low, b.select(isHidden, hidden, b.add(x.high, y.high))};
}

Interval Intervals::product(Interval x, Interval y) {
  Interval result;
  for (Value first : {x.low, x.high})
    for (Value second : {y.low, y.high}) {
      Value corner = b.mul(first, second);
      result.low = result.low ? b.op<MinOp>(result.low, corner) : corner;
      result.high = result.high ? b.op<MaxOp>(result.high, corner) : corner;
    }
  return result;
}

Interval Intervals::build(Operation *op) {
  Value result = op->getResult(0);
  Type element = typeOf(result).getElementType();
  if (std::optional<double> constant = splatValue(result)) {
    Value both = number(*constant);
    return {both, both};
  }
  Interval x = of(op->getOperand(0));
  if (isa<GatherOp, StopGradientOp>(op))
    return x;
  Interval y = of(op->getOperands().back());
  auto onEnds = [&](auto function) {
    Value low = function(x.low, y.low);
    return Interval{low, function(x.high, y.high)};
  };
  if (auto comparison = dyn_cast<CompareOp>(op))
    return compare(comparison.getPredicate(), x, y);
  if (isa<SelectOp>(op)) {
    Interval onTrue = of(op->getOperand(1));
    Value isTrue = b.compare(Predicate::Eq, x.low, number(1));
    Value isFalse = b.compare(Predicate::Eq, x.high, number(0));
    auto pick = [&](Value first, Value second, Value either) {
      return b.select(isTrue, first, b.select(isFalse, second, either));
    };
    Value low = pick(onTrue.low, y.low, b.op<MinOp>(onTrue.low, y.low));
    return {low, pick(onTrue.high, y.high, b.op<MaxOp>(onTrue.high, y.high))};
  }
  if (isa<ConvertOp>(op) && element.isInteger(1))
    return compare(Predicate::Ne, x, {number(0), number(0)});
  if (isa<ConvertOp>(op))
    return typeOf(op->getOperand(0)).getElementType().isInteger() ? x : anything();
  if (isa<NotOp>(op))
    return {b.sub(number(1), x.high), b.sub(number(1), x.low)};
  if (isa<AndOp, MinOp>(op))
    return onEnds([&](Value p, Value q) -> Value { return b.op<MinOp>(p, q); });
  if (isa<OrOp, MaxOp>(op))
    return onEnds([&](Value p, Value q) -> Value { return b.op<MaxOp>(p, q); });
  if (isa<NegOp>(op))
    return negated(x);
  if (isa<AbsOp>(op)) {
    Interval other = negated(x);
    return {b.op<MaxOp>(b.op<MaxOp>(x.low, other.low), number(0)), b.op<MaxOp>(x.high, other.high)};
  }
  if (isa<AddOp, SubOp>(op))
    return sum(x, isa<AddOp>(op) ? y : negated(y));
  if (isa<MulOp>(op))
    return product(x, y);
  if (isa<DivOp>(op) && splatValue(op->getOperand(1)).value_or(0) > 0)
    return onEnds([&](Value p, Value q) {
      Value numerator = b.convert(p, element);
      return b.convert(b.div(numerator, b.convert(q, element)), type.getElementType());
    });
  if (isa<ExpOp, LogOp, TanhOp, SigmoidOp, ErfOp, SqrtOp, FloorOp, RoundOp>(op))
    return onEnds([&](Value p, Value) -> Value {
      Operation *copy = b.builder.clone(*op);
      copy->setOperands(p);
      copy->getResult(0).setType(type);
      return copy->getResult(0);
    });
  return isa<RandomAtOp>(op) ? Interval{number(0), number(1)} : anything();
}

} // namespace nc
