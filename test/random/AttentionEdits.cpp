#include "test/random/AttentionEdits.h"

#include <cfloat>
#include <cmath>

using namespace mlir;

namespace nc {
namespace {

class EditedAttention {
public:
  EditedAttention(Build &b, Pool &pool) : b(b), pool(pool) {
    int64_t batch = pool.shape(1)[0], heads = pool.between(1, 3);
    auto longest = static_cast<int64_t>(std::sqrt(8 * pool.room(batch * heads)));
    int64_t queries = pool.size(std::min<int64_t>(longest, 150));
    shape = {batch, heads, queries, pool.chance(75) ? queries : pool.size(longest)};
  }

  Value grow() {
    int64_t width = pool.size(20);
    Value q = pool.obtain({shape[0], shape[1], shape[2], width}, pool.f32);
    Value k = pool.obtain({shape[0], shape[1], shape[3], width}, pool.f32);
    double scale = 1 / std::sqrt(width);
    Value scores = b.mul(b.matmul(q, b.flip(k)), scale);
    if (pool.chance(40))
      scores = b.mul(b.op<TanhOp>(scores), 3);
    if (pool.chance(20))
      scores = b.mul(scores, b.op<SigmoidOp>(captured()));
    if (pool.chance(45))
      scores = b.add(scores, pool.chance(50) ? captured() : lookedUp());

    Value weights = pool.chance(20) ? withSink(scores) : masked(scores);
    if (pool.chance(20))
      weights = b.mul(weights, b.op<TanhOp>(captured()));
    if (pool.chance(20)) {
      Value draws =
          b.op<RandomOp>(weights.getType(), pool.obtain({}, pool.i32), pool.obtain({}, pool.i32));
      Value isKept = b.compare(Predicate::Gt, draws, b.like(draws, 0.25));
      weights = b.select(isKept, weights, b.like(weights, 0));
    }
    if (pool.chance(8))
      weights = b.op<TanhOp>(weights);
    return b.matmul(weights, pool.obtain({shape[0], shape[1], shape[3], pool.size(20)}, pool.f32));
  }

private:
  Value position(int64_t axis) { return b.iota(shape, axis, pool.i32); }
  Value distance() {
    Value query = position(2);
    return b.sub(query, position(3));
  }

  /// A tensor with any of the scores' axes.
  Value captured() {
    Shape own = shape;
    for (int64_t &size : own)
      size = pool.chance(50) ? size : 1;
    return b.spread(pool.obtain(own, pool.f32), shape);
  }

  Value lookedUp() {
    int64_t count = pool.size(40);
    Value ids = pool.chance(60)
                    ? b.op<AbsOp>(distance())
                    : b.broadcast(pool.indices({shape[0], shape[3]}, count), shape, {0, 3});
    if (pool.chance(30))
      ids = b.add(ids, b.broadcast(pool.indices({shape[0], shape[2]}, 3), shape, {0, 2}));
    if (pool.chance(70))
      return b.op<GatherOp>(typeOf(ids).clone(pool.f32), pool.parameter({count}), ids);
    Value rows = pool.obtain({shape[0], shape[1], shape[2], count}, pool.f32);
    return b.op<TakeOp>(typeOf(ids).clone(pool.f32), rows, ids, 3);
  }

  Value condition() {
    switch (pool.between(0, 3)) {
    case 0: {
      Value far = distance();
      Predicate side = pool.oneOf({Predicate::Ge, Predicate::Lt});
      return b.compare(side, far, b.like(far, static_cast<double>(pool.between(-2, shape[3] / 2))));
    }
    case 1: {
      Value edge = b.spread(pool.indices({shape[0]}, shape[3]), shape);
      return b.compare(pool.oneOf({Predicate::Ge, Predicate::Le}), position(3), edge);
    }
    case 2:
      return b.broadcast(pool.argument({shape[0], shape[3]}, pool.i1), shape, {0, 3});
    default: {
      int64_t length = std::max(shape[2], shape[3]);
      Value draws = pool.indices({shape[0], length}, length / 3 + 2);
      Value starts = b.convert(b.compare(Predicate::Eq, draws, b.like(draws, 1)), pool.i32);
      Value documents = b.op<CumsumOp>(starts, 1, false);
      Value own = b.broadcast(b.slice(documents, 1, 0, shape[2]), shape, {0, 2});
      return b.compare(Predicate::Eq, own,
                       b.broadcast(b.slice(documents, 1, 0, shape[3]), shape, {0, 3}));
    }
    }
  }

  Value visible() {
    Value seen = condition();
    if (pool.chance(25))
      seen = b.op<OrOp>(seen, condition());
    Value far = distance();
    return pool.chance(60) ? b.op<AndOp>(seen, b.compare(Predicate::Ge, far, b.like(far, 0)))
                           : seen;
  }

  Value hide(Value scores, double low) { return b.select(visible(), scores, b.like(scores, low)); }

  /// A row may see no key, so an infinite mask has a guard.
  Value masked(Value scores) {
    if (pool.chance(20))
      return b.op<SoftmaxOp>(scores);
    if (pool.chance(25)) {
      // Added to a whole row, it would absorb the steps of finite differences.
      Value keys = position(3), seen = visible();
      seen = b.op<OrOp>(seen, b.compare(Predicate::Eq, keys, b.like(keys, 0)));
      Value none = b.like(scores, 0);
      return b.op<SoftmaxOp>(b.add(scores, b.select(seen, none, b.like(scores, -FLT_MAX))));
    }
    if (pool.chance(40))
      return b.op<SoftmaxOp>(hide(scores, pool.oneOf<double>({-1e9, -FLT_MAX})));
    scores = hide(scores, -INFINITY);
    Value peak = b.reduce(Reduction::Max, scores, {3});
    Value isEmpty = b.spread(b.compare(Predicate::Eq, peak, b.like(peak, -INFINITY)), shape);
    Value weights = b.op<SoftmaxOp>(scores);
    return b.select(isEmpty, b.like(weights, 0), weights);
  }

  Value withSink(Value scores) {
    Value sinks = b.broadcast(pool.parameter({shape[1]}), {shape[0], shape[1], shape[2], 1}, {1});
    return b.slice(b.op<SoftmaxOp>(b.concat({hide(scores, -INFINITY), sinks}, 3)), 3, 0, shape[3]);
  }

  Build &b;
  Pool &pool;
  /// Of the scores.
  Shape shape;
};

} // namespace

Value growEditedAttention(Build &build, Pool &pool) { return EditedAttention(build, pool).grow(); }

} // namespace nc
