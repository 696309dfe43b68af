#include "test/random/Losses.h"

#include "dialect/ir/Expect.h"
#include "dialect/ir/Rows.h"

using namespace mlir;

namespace nc {
namespace {

class LossGrower {
public:
  LossGrower(Build &b, Pool &pool)
      : b(b), pool(pool), x(pool.pick(pool.f32, 2)), tokens(shapeOf(x).drop_back()),
        classes(pool.size(
            std::min<int64_t>(pool.room(std::max(product(tokens), shapeOf(x).back())), 1100))),
        shape(join(tokens, classes)), logits(head()), targets(pool.indices(tokens, classes)) {}

  Value grow() {
    Value loss = b.sub(logSumExp(logits), pick(logits));
    if (pool.chance(25))
      loss = b.mul(loss, b.op<TanhOp>(loss));
    for (int64_t count = pool.between(0, 2); count > 0; --count)
      loss = b.add(loss, b.mul(term(), 0.25));
    if (pool.chance(50))
      loss = orZero(b, b.compare(Predicate::Ge, targets, b.like(targets, 1)), loss);
    return pool.chance(30) ? b.mul(loss, pool.like(loss)) : loss;
  }

private:
  Value head() {
    int64_t width = shapeOf(x).back(), columns = roundUp(classes, pool.oneOf({1, 1, 8}));
    Value weight = pool.chance(50) ? pool.parameter({width, columns})
                                   : b.flip(pool.parameter({columns, width}));
    Value z = b.slice(b.matmul(x, weight), std::ssize(tokens), 0, classes);
    if (pool.chance(50))
      z = b.add(z, b.broadcast(pool.parameter({classes}), shape, {std::ssize(tokens)}));
    if (pool.chance(30)) {
      Sizes varying = ArrayRef(tokens).take_front(pool.between(0, std::ssize(tokens)));
      z = b.mul(z, b.spread(b.op<SigmoidOp>(pool.obtain(varying, pool.f32)), shape));
    }
    return pool.chance(30) ? b.mul(b.op<TanhOp>(b.mul(z, 0.25)), 4) : z;
  }

  Value logSumExp(Value z) {
    Value most = b.op<StopGradientOp>(maxLast(b, z));
    return b.add(b.op<LogOp>(b.sumLast(b.op<ExpOp>(subtractFromRows(b, z, most)))), most);
  }

  Value logSoftmax(Value z) { return subtractFromRows(b, z, logSumExp(z)); }

  Value pick(Value z) {
    int64_t last = std::ssize(tokens);
    if (pool.chance(50)) {
      Value ids = b.reshape(targets, join(tokens, 1));
      return b.reshape(b.op<TakeOp>(typeOf(z).clone(shapeOf(ids)), z, ids, last), tokens);
    }
    Value hits = b.compare(Predicate::Eq, b.iota(shape, last, pool.i32), b.spread(targets, shape));
    return b.sumLast(orZero(b, hits, z));
  }

  Value term() {
    switch (pool.between(0, 4)) {
    case 0: {
      Value lse = logSumExp(logits);
      return b.mul(b.mul(lse, lse), 0.25);
    }
    case 1:
      return b.mul(b.sumLast(logSoftmax(logits)), 1 / static_cast<double>(classes));
    case 2:
      return b.sumLast(b.mul(b.op<SoftmaxOp>(logits), logSoftmax(logits)));
    case 3:
      return b.sumLast(b.mul(b.op<SoftmaxOp>(head()), logSoftmax(logits)));
    default:
      return pick(b.op<SoftmaxOp>(logits));
    }
  }

  Build &b;
  Pool &pool;
  Value x;
  Shape tokens;
  int64_t classes;
  Shape shape;
  Value logits, targets;
};

} // namespace

Value growLoss(Build &build, Pool &pool) { return LossGrower(build, pool).grow(); }

} // namespace nc
