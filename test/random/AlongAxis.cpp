#include "test/random/AlongAxis.h"

#include <cmath>

using namespace mlir;

namespace nc {

static Value pickNumbers(Pool &pool) { return pool.pick(pool.chance(85) ? pool.f32 : pool.i32, 1); }

static Value indicesInto(Pool &pool, Value x, int64_t axis) {
  Shape shape(shapeOf(x));
  shape[axis] = pool.size(std::min<int64_t>(pool.room(sizeOf(x) / shape[axis]), 300));
  return pool.indices(shape, shapeOf(x)[axis]);
}

static Value take(Build &b, Value x, Value indices, int64_t axis) {
  return b.op<TakeOp>(typeOf(x).clone(shapeOf(indices)), x, indices, axis);
}

static Value cumsum(Build &b, Pool &pool) {
  Value x = pickNumbers(pool);
  int64_t axis = pool.axis(rankOf(x));
  Value sums = b.op<CumsumOp>(x, axis, pool.chance(35));
  return typeOf(x).getElementType().isF32() ? b.mul(sums, 1 / std::sqrt(shapeOf(x)[axis])) : sums;
}

static Value scatter(Build &b, Pool &pool) {
  Value x = pickNumbers(pool);
  int64_t axis = pool.axis(rankOf(x));
  Value indices = indicesInto(pool, x, axis);
  Value updates = pool.obtain(shapeOf(indices), typeOf(x).getElementType());
  return b.op<ScatterOp>(pool.chance(30) ? b.like(x, 0) : x, indices, updates, axis);
}

/// Ranks an argument, since rounding may swap computed numbers that are close.
static Value topk(Build &b, Pool &pool) {
  Value x = pickNumbers(pool);
  Value keys = pool.argument(shapeOf(x), pool.chance(70) ? pool.f32 : pool.i32);
  Shape shape(shapeOf(x));
  shape.back() = pool.chance(20) ? shape.back() : pool.size(shape.back());
  Value best = b.op<TopkOp>(RankedTensorType::get(shape, pool.i32), keys);
  return pool.chance(25) ? best : take(b, x, best, rankOf(x) - 1);
}

/// The slices may overlap, and leave gaps.
static Value manySlices(Build &b, Pool &pool) {
  Value x = pool.pick(pool.f32, 1);
  int64_t axis = pool.axis(rankOf(x)), size = shapeOf(x)[axis];
  int64_t length = pool.size(ceilDiv(size, 3));
  Value state;
  for (int64_t count = pool.between(5, 20); count > 0; --count) {
    Value part = b.slice(x, axis, pool.between(0, size - length), length);
    state = state ? b.add(b.mul(state, 0.75), part) : part;
  }
  return state;
}

Value growAlongAxis(Build &b, Pool &pool) {
  switch (pool.between(0, 5)) {
  case 0:
    return cumsum(b, pool);
  case 1: {
    Value x = pool.pickAny(1);
    int64_t axis = pool.axis(rankOf(x));
    return take(b, x, indicesInto(pool, x, axis), axis);
  }
  case 2:
    return scatter(b, pool);
  case 3:
    return topk(b, pool);
  case 4:
    return manySlices(b, pool);
  default:
    return b.op<LayerNormOp>(pool.pick(pool.f32, 1), APFloat(pool.oneOf({1e-5F, 1e-2F})));
  }
}

} // namespace nc
