// The verifiers of the loss.
#include "dialect/ir/Expect.h"
#include "dialect/ir/LinearLoss.h"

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

/// Adds the type of one token's part of `value`.
static bool addPart(Expect &expect, Value value, Sizes tokens, SmallVectorImpl<Type> &types) {
  if (!expect.that(shapeOf(value).take_front(tokens.size()) == tokens,
                   "a tensor that starts with the tokens' axes " + show(tokens), value.getType()))
    return false;
  types.push_back(typeOf(value).clone(shapeOf(value).drop_front(tokens.size())));
  return true;
}

static bool addArguments(Expect &expect, LinearLoss loss, SmallVectorImpl<Type> &types) {
  LinearLossOp op = loss.op;
  for (auto [x, weight] : llvm::zip(op.getXs(), op.getWeights())) {
    if (!expect.rank("a weight", weight, 2) ||
        !expect.shape("x", x, join(loss.tokens(), shapeOf(weight)[0])))
      return false;
    types.push_back(typeOf(weight).clone(shapeOf(weight).drop_front()));
  }
  for (OpOperand &use : op->getOpOperands().drop_front(2 * loss.heads()))
    if (!loss.isPerToken(use.getOperandNumber()))
      types.push_back(use.get().getType());
    else if (!addPart(expect, use.get(), loss.tokens(), types))
      return false;
  return true;
}

LogicalResult LinearLossOp::verify() {
  Expect expect(*this);
  LinearLoss loss{*this};
  SmallVector<Type> arguments, yields;
  if (!expect.that(!getXs().empty() && getXs().size() == getWeights().size(),
                   "one weight for each x, and at least one", getWeights().size()) ||
      !expect.minRank("x", getXs().front(), 2) || !addArguments(expect, loss, arguments) ||
      !expect.within("a number of results", getNumResults(),
                     std::max<int64_t>(std::ssize(loss.wrt()), 1), INT32_MAX))
    return failure();
  for (Value value : loss.values())
    if (!addPart(expect, value, loss.tokens(), yields))
      return failure();
  for (auto [operand, gradient] : llvm::zip(loss.wrt(), loss.gradients())) {
    if (!expect.within("an operand's number", operand, 0, getNumOperands() - 1) ||
        !expect.that(gradient.getType() == getOperand(operand).getType() &&
                         typeOf(gradient).getElementType().isF32(),
                     "a gradient of f32 like its operand", gradient.getType()))
      return failure();
    yields.push_back(arguments[loss.argumentOf(operand)]);
  }
  auto fitsForAllTokens = [&](Type type) {
    auto tensor = dyn_cast<RankedTensorType>(type);
    return tensor && !brokenLimit(tensor) && tensor.getRank() < MaxRank &&
           fits(join(loss.tokens(), tensor.getShape()));
  };
  return success(expect.region(getBody(), arguments, yields) &&
                 expect.that(llvm::all_of(arguments, fitsForAllTokens),
                             "rows that keep to the limits for all tokens", show(loss.tokens())) &&
                 expect.contents(getBody(), "ops on a row", [&](Operation &inner) {
                   return isRowOp(&inner) && fitsForAllTokens(inner.getResult(0).getType());
                 }));
}

} // namespace nc
