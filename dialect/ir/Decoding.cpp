#include "dialect/ir/Decoding.h"

#include "dialect/ir/Attention.h"
#include "dialect/ir/Decompose.h"
#include "dialect/ir/KeyRange.h"

#include <cmath>

using namespace mlir;

#define GET_OP_CLASSES
#include "dialect/Decoding.cpp.inc"

namespace nc {

SmallVector<Value> decomposeCachedAttention(Build &b, CachedAttentionOp op) {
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

  // The region reads the scores as [1, head, token, key].
  Value dots = times(op.getQ(), b.flip(sequences(op.getKeys())));
  dots = b.reshape(b.transpose(dots, {1, 0, 2}), {1, heads, tokens, keys});
  auto byToken = [&](Value x) {
    return b.transpose(b.reshape(x, shapeOf(x).drop_front()), {1, 0, 2});
  };
  ScoreFunction function(op);
  ScoreTensors yielded(b, function, dots,
                       [&] { return b.broadcast(op.getPositions(), shapeOf(dots), {QueryAxis}); });
  Value scores = byToken(yielded[0]);
  Value p = b.spread(op.getPositions(), shapeOf(scores));
  Value visible = buildMask(b, KeyRange::of(op), p, b.iota(shapeOf(scores), 2, i32));
  Value hidden = b.like(scores, -INFINITY);
  scores = b.select(visible, scores, hidden);
  auto [weights, lse] = softmaxOfKeys(b, scores, op.getUnguarded());
  if (function.isGated()) {
    Value isSeen = b.compare(Predicate::Ne, scores, hidden);
    Value gate = byToken(yielded[1]);
    weights = b.mul(weights, b.select(isSeen, gate, b.like(gate, 0)));
  }
  Value values = sequences(op.getValues());
  Value written = buildMask(b, {.causal = true}, b.spread(op.getPositions(), shapeOf(values)),
                            b.iota(shapeOf(values), 2, i32));
  SmallVector<Value> results{times(weights, b.select(written, values, b.like(values, 0)))};
  if (op.getLse())
    results.push_back(lse);
  return results;
}

} // namespace nc
