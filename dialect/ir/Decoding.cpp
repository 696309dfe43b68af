#include "dialect/ir/Decoding.h"

#include "dialect/ir/Decompose.h"
#include "dialect/ir/KeyRange.h"

#include <cmath>

using namespace mlir;

#define GET_OP_CLASSES
#include "dialect/Decoding.cpp.inc"

namespace nc {

Value decomposeCachedAttention(Build &b, CachedAttentionOp op) {
  ArrayRef<int64_t> cache = shapeOf(op.getKeys());
  int64_t tokens = shapeOf(op.getQ())[0], heads = shapeOf(op.getQ())[1];
  int64_t keyHeads = cache[1], keys = shapeOf(op.getPages())[1] * cache[2];
  Type i32 = b.builder.getI32Type();
  // [token, key head, key, width]
  auto sequences = [&](Value pool) {
    Shape shape(shapeOf(op.getPages()));
    llvm::append_range(shape, shapeOf(pool).drop_front());
    Value paged = b.op<GatherOp>(typeOf(pool).clone(shape), pool, op.getPages());
    return b.reshape(b.transpose(paged, {0, 2, 1, 3, 4}), {tokens, keyHeads, keys, shape.back()});
  };
  auto times = [&](Value x, Value y) {
    Value grouped = b.reshape(x, {tokens, keyHeads, heads / keyHeads, shapeOf(x).back()});
    return b.reshape(b.matmul(grouped, y), {tokens, heads, shapeOf(y).back()});
  };

  Value dots = times(op.getQ(), b.flip(sequences(op.getKeys())));
  ArrayRef<int64_t> shape = shapeOf(dots);
  Value head = b.iota(shape, 1, i32), p = b.spread(op.getPositions(), shape);
  Value j = b.iota(shape, 2, i32);
  Value scores = applyRegion(b, op.getScore(), {dots, head, p, j}).front();
  Value visible = buildMask(b, KeyRange::of(op), p, j);
  scores = b.select(visible, scores, b.like(scores, -INFINITY));

  // A token that sees no key takes 0 as its maximum and 1 as its sum.
  Value rowMax = b.reduce(Reduction::Max, scores, {2});
  Value seesKeys = b.compare(Predicate::Ne, rowMax, b.like(rowMax, -INFINITY));
  rowMax = b.select(seesKeys, rowMax, b.like(rowMax, 0));
  Value weights = b.op<ExpOp>(b.sub(scores, b.spread(rowMax, shape)));
  Value sums = b.sumLast(weights);
  weights = b.div(weights, b.spread(b.select(seesKeys, sums, b.like(sums, 1)), shape));
  Value values = sequences(op.getValues());
  Value written = buildMask(b, {.causal = true}, b.spread(op.getPositions(), shapeOf(values)),
                            b.iota(shapeOf(values), 2, i32));
  return times(weights, b.select(written, values, b.like(values, 0)));
}

} // namespace nc
