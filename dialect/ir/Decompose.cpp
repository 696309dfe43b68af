#include "dialect/ir/Decompose.h"

#include "dialect/ir/Decoding.h"
#include "dialect/ir/Rows.h"
#include "dialect/ir/Verify.h"
#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/TypeSwitch.h"

#include <cmath>

using namespace mlir;

namespace nc {

using Values = SmallVector<Value>;

Values applyRegion(Build &build, Region &region, ValueRange arguments) {
  ArrayRef<int64_t> shape = shapeOf(arguments.front());
  IRMapping mapping;
  mapping.map(region.getArguments(), arguments);
  for (Operation &op : region.front().without_terminator()) {
    Value scalar = op.getResult(0);
    RankedTensorType type = typeOf(scalar).clone(shape);
    if (std::optional<double> number = splatValue(scalar))
      mapping.map(scalar, build.splat(type, *number));
    else
      build.builder.clone(op, mapping)->getResult(0).setType(type);
  }
  return llvm::map_to_vector(region.front().getTerminator()->getOperands(),
                             [&](Value value) { return mapping.lookup(value); });
}

//===--- Ops on rows ---===//

Value scaleRows(Build &b, Value x, Value scales) { return b.mul(x, b.spread(scales, shapeOf(x))); }

Value subtractFromRows(Build &b, Value x, Value amounts) {
  return b.sub(x, b.spread(amounts, shapeOf(x)));
}

Value maxLast(Build &b, Value x) { return b.reduce(Reduction::Max, x, {rankOf(x) - 1}); }

Value reciprocal(Build &b, Value x) { return b.div(b.like(x, 1), x); }

Value orZero(Build &b, Value condition, Value x) {
  return condition ? b.select(condition, x, b.like(x, 0)) : x;
}

static Value meanLast(Build &b, Value x) {
  Value sums = b.sumLast(x);
  return b.div(sums, b.like(sums, static_cast<double>(shapeOf(x).back())));
}

static Value inverseRms(Build &b, Value x, float eps) {
  return b.op<RsqrtOp>(b.add(meanLast(b, b.mul(x, x)), eps));
}

static Value length(Build &b, Value x) { return b.op<SqrtOp>(b.sumLast(b.mul(x, x))); }

Value normalize(Build &b, Norm norm, Value x, float eps) {
  return scaleRows(
      b, x, norm == Norm::Rms ? inverseRms(b, x, eps) : reciprocal(b, b.add(length(b, x), eps)));
}

/// A norm's gradient is `(g - x * along) * scale`, with both factors the same for a whole row.
static Value normGrad(Build &b, Value x, Value g, Value along, Value scale) {
  return scaleRows(b, b.sub(g, scaleRows(b, x, along)), scale);
}

Value rmsNormGrad(Build &b, Value x, Value g, float eps) {
  Value scale = inverseRms(b, x, eps);
  Value mean = meanLast(b, b.mul(g, x));
  return normGrad(b, x, g, b.mul(b.mul(mean, scale), scale), scale);
}

static Value center(Build &b, Value x) { return subtractFromRows(b, x, meanLast(b, x)); }

Value layerNormGrad(Build &b, Value x, Value g, float eps) {
  Value centered = center(b, x);
  Value scale = inverseRms(b, centered, eps);
  Value mean = meanLast(b, b.mul(g, centered));
  return normGrad(b, centered, center(b, g), b.mul(b.mul(mean, scale), scale), scale);
}

Value l2NormGrad(Build &b, Value x, Value g, float eps) {
  Value size = length(b, x);
  Value scale = reciprocal(b, b.add(size, eps));
  Value along = b.mul(b.div(b.sumLast(b.mul(g, x)), size), scale);
  // The term vanishes as a row goes to zero, where the quotient is 0 / 0.
  Value isNonzero = b.compare(Predicate::Ne, size, b.like(size, 0));
  return normGrad(b, x, g, orZero(b, isNonzero, along), scale);
}

static Value softmax(Build &b, Value x) {
  Value weights = b.op<ExpOp>(subtractFromRows(b, x, maxLast(b, x)));
  return scaleRows(b, weights, reciprocal(b, b.sumLast(weights)));
}

static Value shift(Build &b, Value x, int64_t axis) {
  int64_t size = shapeOf(x)[axis];
  return size == 1 ? b.like(x, 0) : b.pad(b.slice(x, axis, 0, size - 1), axis, 1, size);
}

Value rotate(Build &b, Value x, Value cos, Value sin, bool backward) {
  int64_t half = shapeOf(cos).back();
  Value low = b.slice(x, 3, 0, half), high = b.slice(x, 3, half, half);
  cos = b.broadcast(cos, shapeOf(low), {1, 3});
  sin = b.broadcast(sin, shapeOf(low), {1, 3});
  Value lowCos = b.mul(low, cos), highSin = b.mul(high, sin);
  Value first = backward ? b.add(lowCos, highSin) : b.sub(lowCos, highSin);
  Value highCos = b.mul(high, cos), lowSin = b.mul(low, sin);
  Value second = backward ? b.sub(highCos, lowSin) : b.add(highCos, lowSin);
  return b.concat({first, second}, 3);
}

Value ropeGrad(Build &b, Value g, Value cos, Value sin) { return rotate(b, g, cos, sin, true); }

//===--- Running sums ---===//

/// For each position i along `axis`, the sum over the positions j for which `j counts i` holds.
static Value scan(Build &b, Value x, int64_t axis, Predicate counts) {
  constexpr int64_t BlockLength = 16;
  int64_t length = shapeOf(x)[axis];
  Shape shape(shapeOf(x));
  auto kept = llvm::to_vector(llvm::seq(rankOf(x) + 1));
  llvm::erase(kept, axis + 1);
  if (length <= BlockLength) {
    shape.insert(shape.begin() + axis, length);
    Value j = b.iota(shape, axis, b.builder.getI32Type());
    Value i = b.iota(shape, axis + 1, b.builder.getI32Type());
    Value terms = b.broadcast(x, shape, kept);
    return b.reduce(Reduction::Sum, orZero(b, b.compare(counts, j, i), terms), {axis});
  }
  Value padded = b.pad(x, axis, 0, roundUp(length, BlockLength));
  shape[axis] = BlockLength;
  shape.insert(shape.begin() + axis, ceilDiv(length, BlockLength));
  Value blocks = b.reshape(padded, shape);
  bool forward = counts == Predicate::Le || counts == Predicate::Lt;
  Value carried = scan(b, b.reduce(Reduction::Sum, blocks, {axis + 1}), axis,
                       forward ? Predicate::Lt : Predicate::Gt);
  Value within = scan(b, blocks, axis + 1, counts);
  Value sums = b.add(within, b.broadcast(carried, shape, kept));
  return b.slice(b.reshape(sums, shapeOf(padded)), axis, 0, length);
}

static Value cumsum(Build &b, CumsumOp op) {
  Predicate counts = op.getReverse() ? Predicate::Ge : Predicate::Le;
  ArrayRef<int64_t> shape = shapeOf(op);
  int64_t axis = op.getAxis();
  // The other axes stay apart if they can, so that the batch can be followed along any of them.
  if (rankOf(op) + 2 <= MaxRank)
    return scan(b, op.getInput(), axis, counts);
  Value lines = b.reshape(op.getInput(), {product(shape.take_front(axis)), shape[axis],
                                          product(shape.drop_front(axis + 1))});
  return b.reshape(scan(b, lines, 1, counts), shape);
}

Values decompose(Build &b, Operation *composite) {
  return llvm::TypeSwitch<Operation *, Values>(composite)
      .Case([&](RmsNormOp op) {
        return Values{normalize(b, Norm::Rms, op.getInput(), op.getEps().convertToFloat())};
      })
      .Case([&](L2NormOp op) {
        return Values{normalize(b, Norm::L2, op.getInput(), op.getEps().convertToFloat())};
      })
      .Case([&](LayerNormOp op) {
        Value centered = center(b, op.getInput());
        return Values{normalize(b, Norm::Rms, centered, op.getEps().convertToFloat())};
      })
      .Case([&](CumsumOp op) { return Values{cumsum(b, op)}; })
      .Case([&](SoftcapOp op) {
        double cap = op.getCap().convertToFloat();
        return Values{b.mul(b.op<TanhOp>(b.mul(op.getInput(), 1 / cap)), cap)};
      })
      .Case([&](SoftmaxOp op) { return Values{softmax(b, op.getInput())}; })
      .Case([&](ShiftOp op) { return Values{shift(b, op.getInput(), op.getAxis())}; })
      .Case([&](RopeOp op) {
        return Values{rotate(b, op.getInput(), op.getCos(), op.getSin(), /*backward=*/false)};
      })
      .Case<AttentionOp, AttentionGradOp>([&](auto op) { return decomposeAttention(b, op); })
      .Case([&](CachedAttentionOp op) { return decomposeCachedAttention(b, op); })
      .Case<LinearCrossEntropyOp, LinearCrossEntropyGradOp, LinearLossOp>(
          [&](auto op) { return decomposeLoss(b, op); })
      .DefaultUnreachable("not a composite");
}

} // namespace nc
