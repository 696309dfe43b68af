#include "dialect/ir/LinearLoss.h"

#include "dialect/ir/Decompose.h"
#include "dialect/ir/Expect.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace nc {

bool isRowOp(Operation *op) {
  return isPointwise(op) || movesElements(op) ||
         isa<ConstantOp, IotaOp, ReduceOp, TakeOp, ScatterOp, TopkOp>(op) ||
         (op->hasTrait<Composite>() && op->getNumOperands() == 1 && op->getNumRegions() == 0);
}

namespace {

/// Applies a function of one token to many, by giving a first axis to each value that varies.
class TokenMap {
public:
  TokenMap(Build &b, int64_t tokens) : b(b), tokens(tokens) {}

  void bind(Value argument, Value value) { values.map(argument, value); }

  void apply(Operation &op) {
    Value result = op.getResult(0);
    if (llvm::none_of(op.getOperands(), [&](Value x) { return varies(x); }))
      return bind(result, lowered(b.builder.clone(op, values)));
    auto operands = llvm::map_to_vector(op.getOperands(), [&](Value x) { return forAll(x); });
    Operation *copy = b.builder.clone(op);
    copy->setOperands(operands);
    copy->getResult(0).setType(typeOf(result).clone(join(tokens, shapeOf(result))));
    if (auto broadcast = dyn_cast<BroadcastOp>(copy))
      broadcast.setAxes(join(0, next(broadcast.getAxes())));
    else if (auto transpose = dyn_cast<TransposeOp>(copy))
      transpose.setOrder(join(0, next(transpose.getOrder())));
    else if (auto reduce = dyn_cast<ReduceOp>(copy))
      reduce.setAxes(next(reduce.getAxes()));
    else if (auto axis = copy->getAttrOfType<IntegerAttr>("axis"))
      copy->setAttr("axis", b.builder.getI64IntegerAttr(axis.getInt() + 1));
    bind(result, lowered(copy));
  }

  /// With the tokens' axis, whether or not it varies.
  Value forAll(Value x) {
    if (varies(x))
      return values.lookup(x);
    Shape shape = join(tokens, shapeOf(x));
    if (std::optional<double> number = splatValue(x))
      return b.splat(typeOf(x).clone(shape), *number);
    if (auto iota = x.getDefiningOp<IotaOp>())
      return b.iota(shape, iota.getAxis() + 1, typeOf(x).getElementType());
    return b.broadcast(values.lookup(x), shape, next(llvm::to_vector(llvm::seq(rankOf(x)))));
  }

private:
  bool varies(Value x) const { return rankOf(values.lookup(x)) > rankOf(x); }

  static Shape next(Sizes axes) {
    return llvm::map_to_vector<6>(axes, [](int64_t axis) { return axis + 1; });
  }

  Value lowered(Operation *op) {
    if (!op->hasTrait<Composite>())
      return op->getResult(0);
    Value result = decompose(b, op).front();
    op->erase();
    return result;
  }

  Build &b;
  int64_t tokens;
  IRMapping values;
};

} // namespace

int64_t LinearLoss::classes() const {
  return llvm::sum_of(llvm::map_range(op.getWeights(), [](Value w) { return shapeOf(w)[1]; }));
}

bool LinearLoss::isPerToken(size_t operand) const {
  size_t firstShared = 2 * heads() + op.getRows().size();
  return !isWeight(operand) &&
         (operand < firstShared || operand >= firstShared + op.getShared().size());
}

Value LinearLoss::flatten(Build &b, Value value) const {
  return b.reshape(value, join(count(), shapeOf(value).drop_front(tokens().size())));
}

SmallVector<Value> LinearLoss::build(Build &b, ValueRange operands, ValueRange flipped,
                                     ArrayRef<Value> products) const {
  Block &body = op.getBody().front();
  TokenMap map(b, shapeOf(operands.front()).front());
  for (auto [index, argument] : llvm::enumerate(body.getArguments())) {
    Value operand = operands[heads() + index];
    if (index < products.size() && products[index])
      operand = products[index];
    else if (index < heads())
      operand = b.matmul(operands[index], operand, op.getReads());
    map.bind(argument, operand);
  }
  for (Operation &inner : body.without_terminator())
    map.apply(inner);

  auto results = llvm::map_to_vector(body.getTerminator()->getOperands(),
                                     [&](Value yielded) { return map.forAll(yielded); });
  for (auto [operand, g] : llvm::zip(wrt(), MutableArrayRef(results).take_back(wrt().size()))) {
    if (std::cmp_less(operand, heads()))
      g = b.matmul(g, flipped[operand], op.getReads());
    else if (isWeight(operand))
      g = b.matmul(b.flip(operands[argumentOf(operand)]), g, op.getReads());
    else if (!isPerToken(operand))
      g = b.reduce(Reduction::Sum, g, {0});
  }
  return results;
}

void LinearLossOp::forEachCut(int64_t length, CutVisitor visit) {
  LinearLoss loss{*this};
  for (int64_t axis : llvm::seq(std::ssize(loss.tokens()))) {
    AxisMap map;
    for (size_t operand : llvm::seq(getNumOperands()))
      map.operands.push_back(loss.isPerToken(operand) ? axis : NoAxis);
    for (size_t result : llvm::seq(getNumResults()))
      map.results.push_back(loss.givesPerToken(result) ? axis : NoAxis);
    visit(std::move(map));
  }
}

int64_t LinearLossOp::getFlops() {
  LinearLoss loss{*this};
  int64_t weights = 0;
  for (Value weight : getWeights())
    weights += sizeOf(weight);
  for (int64_t operand : loss.wrt())
    if (size_t head = loss.argumentOf(operand); head < loss.heads())
      weights += sizeOf(getWeights()[head]);
  return 2 * loss.count() * weights;
}

} // namespace nc
