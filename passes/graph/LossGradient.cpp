#include "passes/graph/LossGradient.h"

#include "dialect/ir/LinearLoss.h"
#include "passes/graph/Gradients.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace nc {

using Gradients = SmallVector<std::pair<Value, Value>>;

/// Leaves `forward` unused by moving its users behind `grad`, unless `grad` needs one of them.
static void takeResultsFrom(Operation *grad, Operation *forward) {
  Block &block = *forward->getBlock();
  SetVector<Operation *> users;
  users.insert(forward);
  for (size_t next = 0; next < users.size(); ++next)
    for (Operation *user : users[next]->getUsers())
      if (Operation *top = block.findAncestorOpInBlock(*user); top != &block.back())
        users.insert(top);
  if (users.contains(grad))
    return;
  for (Operation *op = forward->getNextNode(), *next = nullptr; op != grad; op = next) {
    next = op->getNextNode();
    if (users.contains(op))
      op->moveBefore(&block.back());
  }
  forward->replaceAllUsesWith(grad->getResults().take_front(forward->getNumResults()));
}

static Block &copyRegion(Operation *from, Operation *to) {
  IRMapping mapping;
  from->getRegion(0).cloneInto(&to->getRegion(0), mapping);
  return to->getRegion(0).front();
}

static Gradients differentiate(Build &b, LinearCrossEntropyOp op, Value g) {
  Value x = op.getX();
  Value weight = op.getWeight();
  auto grad = b.op<LinearCrossEntropyGradOp>(g.getType(), x.getType(), weight.getType(), x, weight,
                                             op.getTargets(), g, op.getClasses(), op.getReads());
  Block &body = copyRegion(op, grad);
  // This cannot fail: the region of a loss holds only ops that have a rule.
  (void)appendGradients(body, body.getArgument(0));
  takeResultsFrom(grad, op);
  return {{weight, grad.getDweight()}, {x, grad.getDx()}};
}

static Gradients differentiate(Build &b, LinearLossOp op, ArrayRef<Value> seeds,
                               function_ref<bool(Value)> isActive) {
  SmallVector<int64_t> wrt;
  SmallVector<Type> types(op.getResultTypes());
  for (OpOperand &use : op->getOpOperands())
    if (isActive(use.get()) && typeOf(use.get()).getElementType().isF32()) {
      wrt.push_back(use.getOperandNumber());
      types.push_back(use.get().getType());
    }
  auto given = llvm::filter_to_vector(seeds, [](Value seed) { return seed != nullptr; });
  auto grad = b.op<LinearLossOp>(types, op.getXs(), op.getWeights(), op.getRows(), op.getShared(),
                                 given, b.builder.getDenseI64ArrayAttr(wrt), op.getReads());

  // The gradients wanted are those of the sum of each result times its seed.
  Block &body = copyRegion(op, grad);
  Operation *yield = body.getTerminator();
  OpBuilder builder(yield);
  Build inner(builder, b.loc);
  Value objective;
  for (auto [seed, row] : llvm::zip(seeds, yield->getOperands())) {
    if (!seed)
      continue;
    Value term = inner.mul(row, body.addArgument(row.getType(), b.loc));
    term = inner.reduce(Reduction::Sum, term, llvm::to_vector(llvm::seq(rankOf(term))));
    objective = objective ? inner.add(objective, term) : term;
  }
  yield->insertOperands(0, objective);
  (void)appendGradients(body, llvm::map_to_vector(wrt, [&](int64_t operand) -> Value {
                          return body.getArgument(LinearLoss{grad}.argumentOf(operand));
                        }));
  yield->eraseOperand(0);
  takeResultsFrom(grad, op);

  Gradients gradients;
  for (auto [operand, gradient] : llvm::zip(wrt, LinearLoss{grad}.gradients()))
    gradients.emplace_back(op.getOperand(operand), gradient);
  std::ranges::reverse(gradients);
  return gradients;
}

bool isLossGradient(Operation *op) {
  auto general = dyn_cast<LinearLossOp>(op);
  return general ? !LinearLoss{general}.wrt().empty() || !general.getSeeds().empty()
                 : isa<LinearCrossEntropyGradOp>(op);
}

Gradients differentiateLoss(Build &b, Operation *loss, ArrayRef<Value> seeds,
                            function_ref<bool(Value)> isActive) {
  if (llvm::all_of(seeds, [](Value seed) { return !seed; }))
    return {};
  if (auto plain = dyn_cast<LinearCrossEntropyOp>(loss))
    return differentiate(b, plain, seeds.front());
  return differentiate(b, cast<LinearLossOp>(loss), seeds, isActive);
}

} // namespace nc
