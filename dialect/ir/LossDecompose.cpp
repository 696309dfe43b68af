// The loss and its gradient, in primitives.
#include "dialect/ir/LinearLoss.h"
#include "dialect/ir/Rows.h"

using namespace mlir;

namespace nc {

using Values = SmallVector<Value>;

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

static Values linearLoss(Build &b, LinearLoss loss) {
  Values operands = loss.op.getOperands();
  for (auto [index, operand] : llvm::enumerate(operands))
    if (loss.isPerToken(index))
      operand = loss.flatten(b, operand);
  auto flipped = llvm::map_to_vector(loss.op.getWeights(), [&](Value w) { return b.flip(w); });
  Values results = loss.build(b, operands, flipped);
  for (auto [result, old] : llvm::zip(results, loss.op.getResults()))
    result = b.reshape(result, shapeOf(old));
  return results;
}

Values decomposeLoss(Build &b, Operation *op) {
  if (auto general = dyn_cast<LinearLossOp>(op))
    return linearLoss(b, {general});
  if (auto forward = dyn_cast<LinearCrossEntropyOp>(op))
    return crossEntropy(b, forward);
  return crossEntropy(b, cast<LinearCrossEntropyGradOp>(op));
}

} // namespace nc
