#include "dialect/ir/Decompose.h"

#include "dialect/analysis/LogSumExp.h"
#include "dialect/ir/Decoding.h"
#include "dialect/ir/KeyMask.h"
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

static Value scaleRows(Build &b, Value x, Value scales) {
  return b.mul(x, b.spread(scales, shapeOf(x)));
}

static Value subtractFromRows(Build &b, Value x, Value amounts) {
  return b.sub(x, b.spread(amounts, shapeOf(x)));
}

static Value maxLast(Build &b, Value x) { return b.reduce(Reduction::Max, x, {rankOf(x) - 1}); }

static Value reciprocal(Build &b, Value x) { return b.div(b.like(x, 1), x); }

static Value orZero(Build &b, Value condition, Value x) {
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

static Value normalize(Build &b, Norm norm, Value x, float eps) {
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

static Value rotate(Build &b, Value x, Value cos, Value sin, bool backward) {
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

//===--- Attention ---===//

namespace {

/// The norm and RoPE that an attention op applies to q or to k.
class Prologue {
public:
  template <typename Op>
  Prologue(Build &b, Op op, Value x)
      : b(b), norm(op.getNorm()), eps(norm ? op.getEps()->convertToFloat() : 0),
        tables(op.getTables()), ropeFirst(op.getRopeFirst()), normInput(ropeFirst ? rope(x) : x) {
    Value normed = norm ? normalize(b, *norm, normInput, eps) : normInput;
    output = ropeFirst ? normed : rope(normed);
  }

  Value result() const { return output; }

  Value gradient(Value g) {
    if (!ropeFirst)
      g = rope(g, /*backward=*/true);
    if (norm)
      g = (*norm == Norm::Rms ? rmsNormGrad : l2NormGrad)(b, normInput, g, eps);
    return ropeFirst ? rope(g, /*backward=*/true) : g;
  }

private:
  Value rope(Value x, bool backward = false) {
    return tables.empty() ? x : rotate(b, x, tables[0], tables[1], backward);
  }

  Build &b;
  std::optional<Norm> norm;
  float eps;
  ValueRange tables;
  bool ropeFirst;
  Value normInput;
  Value output;
};

/// Attention's matmuls. Their batch axes are the batch and the key heads, and their rows are the
/// queries of all heads in a group.
class Heads {
public:
  Heads(Build &b, Value q, Value k, Precision reads)
      : b(b), reads(reads), batch(shapeOf(q)[0]), queries(shapeOf(q)[1]), heads(shapeOf(q)[2]),
        keyHeads(shapeOf(k)[2]) {}

  /// Between `[batch, time, head, n]` and `[batch, head, time, n]`.
  Value swap(Value x) { return b.transpose(x, {0, 2, 1, 3}); }

  /// `[batch, heads, queries, n]` times `[batch, kv_heads, n, m]`.
  Value times(Value x, Value y) {
    return b.reshape(b.matmul(group(x), y, reads), {batch, heads, queries, shapeOf(y).back()});
  }

  /// The dot product of each row of `x`, shaped like q, with each row of `y`, shaped like k.
  Value dots(Value x, Value y) { return times(swap(x), b.transpose(y, {0, 2, 3, 1})); }

  /// For each query, the rows of `y`, shaped like k, summed by `weights`.
  Value sumKeys(Value weights, Value y) { return swap(times(weights, swap(y))); }

  /// For each key, the rows of `x`, shaped like q, summed by `weights`.
  Value sumQueries(Value weights, Value x) {
    Value flipped = b.flip(group(weights));
    return swap(b.matmul(flipped, group(swap(x)), reads));
  }

private:
  Value group(Value x) {
    return b.reshape(x, {batch, keyHeads, heads / keyHeads * queries, shapeOf(x).back()});
  }

  Build &b;
  Precision reads;
  int64_t batch, queries, heads, keyHeads;
};

} // namespace

template <typename Op> static Values peel(Build &b, Op op) {
  Prologue q(b, op, op.getQ()), k(b, op, op.getK());
  auto plain = cast<Op>(b.builder.clone(*op));
  plain.getQMutable().assign(q.result());
  plain.getKMutable().assign(k.result());
  plain.getTablesMutable().clear();
  plain.removeNormAttr();
  plain.removeEpsAttr();
  plain.removeRopeFirstAttr();
  if constexpr (std::is_same_v<Op, AttentionGradOp>)
    return {q.gradient(plain.getDq()), k.gradient(plain.getDk()), plain.getDv()};
  return plain->getResults();
}

Values peelNormAndRope(Build &build, Operation *op) {
  if (auto forward = dyn_cast<AttentionOp>(op))
    return peel(build, forward);
  return peel(build, cast<AttentionGradOp>(op));
}

namespace {

/// Tensors of i32 and of one shape.
struct TensorInts {
  using Int = Value;
  using Bool = Value;

  Int like(Int x, int64_t number) const { return b.like(x, static_cast<double>(number)); }
  Int plus(Int x, int64_t number) const { return number == 0 ? x : b.add(x, like(x, number)); }
  Int minus(Int x, Int y) const { return b.sub(x, y); }
  Bool less(Int x, Int y) const { return b.compare(Predicate::Lt, x, y); }
  Bool reaches(Int x, Int y) const { return b.compare(Predicate::Le, y, x); }
  Bool both(Bool x, Bool y) const { return b.op<AndOp>(y, x); }
  Bool either(Bool x, Bool y) const { return b.op<OrOp>(x, y); }

  Build &b;
};

} // namespace

Value buildMask(Build &build, const KeyRange &range, Value positions, Value keys) {
  return KeyMask<TensorInts>(range, {build}).sees(positions, keys).value_or(nullptr);
}

/// The position of each query along `axis` of `shape`.
template <typename Op>
static Value positions(Build &b, Op op, ArrayRef<int64_t> shape, int64_t axis) {
  Value queries = b.iota(shape, axis, b.builder.getI32Type());
  return KeyMask<TensorInts>(KeyRange::of(op), {b}).positionOf(queries);
}

/// Which query sees which key, in the shape of the scores; null if all do.
template <typename Op> static Value visibleKeys(Build &b, Op op, ArrayRef<int64_t> shape) {
  KeyRange range = KeyRange::of(op);
  if (!range.hidesKeys())
    return nullptr;
  Value p = positions(b, op, shape.take_back(2), 0);
  Value j = b.iota(shape.take_back(2), 1, b.builder.getI32Type());
  return b.broadcast(buildMask(b, range, p, j), shape, {2, 3});
}

template <typename Op> static Values score(Build &b, Op op, Value dots) {
  Region &region = op.getScore();
  Values arguments{dots, nullptr, nullptr, nullptr};
  for (int64_t axis : {1, 2, 3})
    if (!region.getArgument(axis).use_empty())
      arguments[axis] = axis == 2 ? positions(b, op, shapeOf(dots), axis)
                                  : b.iota(shapeOf(dots), axis, b.builder.getI32Type());
  return applyRegion(b, region, arguments);
}

static Value hide(Build &b, Value visible, Value scores) {
  return visible ? b.select(visible, scores, b.like(scores, -INFINITY)) : scores;
}

static Values attention(Build &b, AttentionOp op) {
  Value q = Prologue(b, op, op.getQ()).result(), k = Prologue(b, op, op.getK()).result();
  Heads heads(b, q, k, op.getReads());
  Value scores = score(b, op, heads.dots(q, k)).front();
  scores = hide(b, visibleKeys(b, op, shapeOf(scores)), scores);

  // A row that sees no key takes 0 as its maximum and 1 as its sum.
  Value rowMax = maxLast(b, scores);
  Value seesKeys = b.compare(Predicate::Ne, rowMax, b.like(rowMax, -INFINITY));
  rowMax = orZero(b, seesKeys, rowMax);
  Value weights = b.op<ExpOp>(subtractFromRows(b, scores, rowMax));
  Value sums = b.sumLast(weights);
  sums = b.select(seesKeys, sums, b.like(sums, 1));
  return {heads.sumKeys(scaleRows(b, weights, reciprocal(b, sums)), op.getV()),
          b.add(rowMax, b.op<LogOp>(sums))};
}

static Values attentionGrad(Build &b, AttentionGradOp op) {
  Prologue q(b, op, op.getQ()), k(b, op, op.getK());
  Heads heads(b, op.getQ(), op.getK(), op.getReads());
  Values scores = score(b, op, heads.dots(q.result(), k.result()));
  Value mask = visibleKeys(b, op, shapeOf(scores[0]));
  Value dweights = heads.dots(op.getDout(), op.getV());
  Value mean = b.transpose(b.sumLast(b.mul(op.getDout(), op.getOut())), {0, 2, 1});
  auto powersAbove = [&](Value shift) {
    return orZero(b, mask, b.op<ExpOp>(subtractFromRows(b, scores[0], shift)));
  };
  Value lse = op.getLse(), weights;
  if (scoreBounds(op).ofResult() <= SafeExponent) {
    weights = powersAbove(lse);
  } else {
    Value isLarge = b.compare(Predicate::Gt, b.op<AbsOp>(lse), b.like(lse, LargestLse));
    Value rowMax = maxLast(b, hide(b, mask, scores[0]));
    Value powers = powersAbove(b.select(isLarge, rowMax, lse));
    weights =
        scaleRows(b, powers, b.select(isLarge, reciprocal(b, b.sumLast(powers)), b.like(lse, 1)));
    mean = b.select(isLarge, b.sumLast(b.mul(weights, dweights)), mean);
  }
  Value dscores = b.mul(weights, subtractFromRows(b, dweights, mean));
  // The derivative of a hidden score need not be finite.
  Value ddots = orZero(b, mask, b.mul(dscores, scores[1]));
  return {q.gradient(heads.sumKeys(ddots, k.result())),
          k.gradient(heads.sumQueries(ddots, q.result())), heads.sumQueries(weights, op.getDout())};
}

//===--- The loss ---===//

template <typename Op> static Values crossEntropy(Build &b, Op op) {
  Value x = op.getX(), targets = op.getTargets();
  Value weight = b.slice(op.getWeight(), 1, 0, op.getClasses());
  Values yielded = applyRegion(b, op.getLogit(), b.matmul(x, weight, op.getReads()));
  Value logits = yielded.front();
  ArrayRef<int64_t> shape = shapeOf(logits);

  Value rowMax = maxLast(b, logits);
  Value weights = b.op<ExpOp>(subtractFromRows(b, logits, rowMax));
  Value sums = b.sumLast(weights);
  Value column = b.iota(shape, rankOf(logits) - 1, b.builder.getI32Type());
  Value isTarget = b.compare(Predicate::Eq, column, b.spread(targets, shape));
  Value margin = b.sub(rowMax, b.sumLast(orZero(b, isTarget, logits)));
  Value counts = b.compare(Predicate::Ge, targets, b.like(targets, 0));
  Value losses = orZero(b, counts, b.add(margin, b.op<LogOp>(sums)));
  if constexpr (std::is_same_v<Op, LinearCrossEntropyGradOp>) {
    Value shares = scaleRows(b, weights, reciprocal(b, sums));
    Value dlogits = b.select(isTarget, b.add(shares, -1), shares);
    dlogits = scaleRows(b, dlogits, orZero(b, counts, op.getDlosses()));
    Value dproducts = b.mul(dlogits, yielded[1]);
    Value dx = b.matmul(dproducts, b.flip(weight), op.getReads());
    auto rows = [&](Value y) { return b.reshape(y, {sizeOf(targets), shapeOf(y).back()}); };
    Value columns = b.flip(rows(x));
    Value dweight = b.matmul(columns, rows(dproducts), op.getReads());
    return {losses, dx, b.pad(dweight, 1, 0, shapeOf(op.getWeight())[1])};
  }
  return {losses};
}

Values decompose(Build &b, Operation *composite) {
  return llvm::TypeSwitch<Operation *, Values>(composite)
      .Case([&](RmsNormOp op) {
        return Values{normalize(b, Norm::Rms, op.getInput(), op.getEps().convertToFloat())};
      })
      .Case([&](L2NormOp op) {
        return Values{normalize(b, Norm::L2, op.getInput(), op.getEps().convertToFloat())};
      })
      .Case([&](SoftcapOp op) {
        double cap = op.getCap().convertToFloat();
        return Values{b.mul(b.op<TanhOp>(b.mul(op.getInput(), 1 / cap)), cap)};
      })
      .Case([&](SoftmaxOp op) { return Values{softmax(b, op.getInput())}; })
      .Case([&](ShiftOp op) { return Values{shift(b, op.getInput(), op.getAxis())}; })
      .Case([&](RopeOp op) {
        return Values{rotate(b, op.getInput(), op.getCos(), op.getSin(), /*backward=*/false)};
      })
      .Case([&](AttentionOp op) { return attention(b, op); })
      .Case([&](AttentionGradOp op) { return attentionGrad(b, op); })
      .Case([&](CachedAttentionOp op) { return Values{decomposeCachedAttention(b, op)}; })
      .Case<LinearCrossEntropyOp, LinearCrossEntropyGradOp>(
          [&](auto op) { return crossEntropy(b, op); })
      .DefaultUnreachable("not a composite");
}

} // namespace nc
