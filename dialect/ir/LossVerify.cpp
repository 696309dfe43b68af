// The verifiers of the loss.
#include "dialect/ir/Expect.h"

using namespace mlir;

namespace nc {

template <typename Op> static bool expectLoss(Expect &expect, Op op, int yields) {
  if (!expect.minRank("x", op.getX(), 2) || !expect.rank("a weight", op.getWeight(), 2))
    return false;
  Sizes x = shapeOf(op.getX()), tokens = x.drop_back();
  int64_t columns = shapeOf(op.getWeight())[1];
  return expect.shape("a weight", op.getWeight(), {x.back(), columns}) &&
         expect.shape("targets", op.getTargets(), tokens) &&
         expect.shape("losses", op.getLosses(), tokens) &&
         expect.within("a number of classes", op.getClasses(), 1,
                       std::min<int64_t>(columns, INT32_MAX)) &&
         expect.room("logits", join(tokens, columns)) &&
         expect.scalarRegion(op.getLogit(), 0, yields);
}

LogicalResult LinearCrossEntropyOp::verify() {
  Expect expect(*this);
  return success(expectLoss(expect, *this, 1));
}

LogicalResult LinearCrossEntropyGradOp::verify() {
  Expect expect(*this);
  return success(expectLoss(expect, *this, 2) &&
                 expect.shape("dlosses", getDlosses(), shapeOf(getLosses())) &&
                 expect.shape("dx", getDx(), shapeOf(getX())) &&
                 expect.shape("dweight", getDweight(), shapeOf(getWeight())));
}

} // namespace nc
