// Attention and its gradient, in primitives.
#include "dialect/analysis/LogSumExp.h"
#include "dialect/ir/Attention.h"
#include "dialect/ir/KeyMask.h"
#include "dialect/ir/Rows.h"

using namespace mlir;

namespace nc {

using Values = SmallVector<Value>;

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
  Values results = plain->getResults();
  if constexpr (std::is_same_v<Op, AttentionGradOp>) {
    results[0] = q.gradient(plain.getDq());
    results[1] = k.gradient(plain.getDk());
  }
  return results;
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

template <typename Op> static ScoreTensors score(Build &b, Op op, Value dots) {
  return {b, ScoreFunction(op), dots, [&] { return positions(b, op, shapeOf(dots), QueryAxis); }};
}

static Value hide(Build &b, Value visible, Value scores) {
  return visible ? b.select(visible, scores, b.like(scores, -INFINITY)) : scores;
}

static Value isSeen(Build &b, Value scores) {
  return b.compare(Predicate::Ne, scores, b.like(scores, -INFINITY));
}

std::pair<Value, Value> softmaxOfKeys(Build &b, Value scores, bool unguarded) {
  // A row that sees no key takes 0 as its maximum, and under a guard 1 as its sum.
  Value rowMax = maxLast(b, scores);
  Value seesKeys = isSeen(b, rowMax);
  rowMax = orZero(b, seesKeys, rowMax);
  Value weights = b.op<ExpOp>(subtractFromRows(b, scores, rowMax));
  Value sums = b.sumLast(weights);
  if (!unguarded)
    sums = b.select(seesKeys, sums, b.like(sums, 1));
  return {scaleRows(b, weights, reciprocal(b, sums)), b.add(rowMax, b.op<LogOp>(sums))};
}

static Values attention(Build &b, AttentionOp op) {
  Value q = Prologue(b, op, op.getQ()).result(), k = Prologue(b, op, op.getK()).result();
  Heads heads(b, q, k, op.getReads());
  ScoreTensors yielded = score(b, op, heads.dots(q, k));
  Value scores = hide(b, visibleKeys(b, op, shapeOf(yielded[0])), yielded[0]);
  auto [weights, lse] = softmaxOfKeys(b, scores, op.getUnguarded());
  if (ScoreFunction(op).isGated())
    weights = b.mul(weights, orZero(b, isSeen(b, scores), yielded[1]));
  return {heads.sumKeys(weights, op.getV()), lse};
}

static Values attentionGrad(Build &b, AttentionGradOp op) {
  Prologue q(b, op, op.getQ()), k(b, op, op.getK());
  Heads heads(b, op.getQ(), op.getK(), op.getReads());
  ScoreFunction function(op);
  ScoreTensors yielded = score(b, op, heads.dots(q.result(), k.result()));
  Value mask = visibleKeys(b, op, shapeOf(yielded[0]));
  if (!isPlainAttention(op))
    mask = isSeen(b, hide(b, mask, yielded[0]));
  Value gate = function.isGated() ? orZero(b, mask, yielded[function.gateAt]) : nullptr;
  auto gated = [&](Value x) { return gate ? b.mul(x, gate) : x; };
  Value dgated = heads.dots(op.getDout(), op.getV());
  Value dweights = gated(dgated);
  Value mean = b.transpose(b.sumLast(b.mul(op.getDout(), op.getOut())), {0, 2, 1});
  auto powersAbove = [&](Value shift) {
    return orZero(b, mask, b.op<ExpOp>(subtractFromRows(b, yielded[0], shift)));
  };
  Value lse = op.getLse(), weights;
  if (scoreBounds(op).ofResult() <= SafeExponent) {
    weights = powersAbove(lse);
  } else {
    Value isLarge = b.compare(Predicate::Gt, b.op<AbsOp>(lse), b.like(lse, LargestLse));
    if (op.getUnguarded())
      isLarge = b.op<AndOp>(isLarge, isSeen(b, lse));
    Value rowMax = maxLast(b, hide(b, mask, yielded[0]));
    Value powers = powersAbove(b.select(isLarge, rowMax, lse));
    weights =
        scaleRows(b, powers, b.select(isLarge, reciprocal(b, b.sumLast(powers)), b.like(lse, 1)));
    mean = b.select(isLarge, b.sumLast(b.mul(weights, dweights)), mean);
  }
  if (op.getDlse())
    mean = b.sub(mean, op.getDlse());
  Value dscores = b.mul(weights, subtractFromRows(b, dweights, mean));
  Value dgates = gate ? b.mul(weights, dgated) : nullptr;
  auto gradientAt = [&](size_t derivative) {
    Value sum = b.mul(dscores, yielded[derivative]);
    if (gate)
      sum = b.add(sum, b.mul(dgates, yielded[function.gateAt + derivative]));
    // The derivative of a hidden score need not be finite.
    return orZero(b, mask, sum);
  };
  Value ddots = gradientAt(1);
  Values results{q.gradient(heads.sumKeys(ddots, k.result())),
                 k.gradient(heads.sumQueries(ddots, q.result())),
                 heads.sumQueries(gated(weights), op.getDout())};
  for (auto [index, capture] : llvm::enumerate(function.learned))
    results.push_back(yielded.sumInto(capture, gradientAt(2 + index)));
  return results;
}

Values decomposeAttention(Build &b, Operation *op) {
  if (auto forward = dyn_cast<AttentionOp>(op))
    return attention(b, forward);
  return attentionGrad(b, cast<AttentionGradOp>(op));
}

} // namespace nc
