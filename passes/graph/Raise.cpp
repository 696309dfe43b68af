// The pass nc-raise, and the helpers of its rules.
#include "passes/graph/Raise.h"

#include "passes/Passes.h"
#include "passes/graph/Simplify.h"
#include "passes/graph/Tables.h"
#include "passes/graph/Weights.h"

using namespace mlir;

namespace nc {

#define GEN_PASS_DEF_RAISEPASS
#include "passes/Passes.h.inc"

static constexpr int MaxRegionOps = 200;

void replaceWith(Operation *op, function_ref<Value(Build &)> make) {
  OpBuilder builder(op);
  Build build(builder, op->getLoc());
  Value result = op->getResult(0);
  result.replaceAllUsesWith(build.reshape(make(build), shapeOf(result)));
}

bool nearlyEqual(double a, double b) { return std::abs(a - b) <= 0x1p-22 * std::abs(b); }

ScalarCopy::ScalarCopy(Location loc, int integers, Leaf leaf)
    : builder(loc.getContext()), scalars(builder, loc), leaf(std::move(leaf)) {
  Block &block = body.emplaceBlock();
  block.addArgument(RankedTensorType::get({}, builder.getF32Type()), loc);
  for (int i = 0; i < integers; ++i)
    block.addArgument(RankedTensorType::get({}, builder.getI32Type()), loc);
  builder.setInsertionPointToEnd(&block);
}

void ScalarCopy::yield(const Term &term) { scalars.op<YieldOp>(copy(term)); }

Value ScalarCopy::refuse(const Twine &why) {
  if (reason.empty())
    reason = why.str();
  return nullptr;
}

Value ScalarCopy::copy(const Term &term) {
  for (const auto &[known, scalar] : copies)
    if (known == term)
      return scalar;
  Value scalar =
      ++visits > MaxRegionOps
          ? refuse("the pointwise function has more than " + Twine(MaxRegionOps) + " ops")
          : copyOnce(term);
  if (!scalar)
    scalar = scalars.splat(typeOf(term.value()).clone(ArrayRef<int64_t>()), 0);
  copies.emplace_back(term, scalar);
  return scalar;
}

Value ScalarCopy::copyOnce(const Term &term) {
  RankedTensorType type = typeOf(term.value()).clone(ArrayRef<int64_t>());
  if (std::optional<double> number = term.splat())
    return scalars.splat(type, *number);
  if (Value scalar = shortcut ? shortcut(term) : nullptr)
    return scalar;
  if (std::optional<Term> inside = term.tableBody())
    return copy(*inside);
  Operation *op = term.op();
  if (isa_and_present<MatmulOp>(op) && isa<TableOp>(op->getParentOp()))
    return refuse("the pointwise function reads a table that is not pointwise");
  if (!op || !(op->hasTrait<Pointwise>() || isa<SoftcapOp>(op)))
    return leaf(term);
  SmallVector<Value> operands;
  for (unsigned index : llvm::seq(op->getNumOperands()))
    operands.push_back(copy(term.operand(index)));
  Operation *scalar = builder.clone(*op);
  scalar->setOperands(operands);
  scalar->getResult(0).setType(type);
  return scalar->getResult(0);
}

bool raiseEach(Block &block, function_ref<void(Operation *)> raise) {
  bool changed = false;
  for (Operation &op : block)
    if (op.getNumResults() == 1 && !op.use_empty() &&
        typeOf(op.getResult(0)).getElementType().isF32()) {
      raise(&op);
      changed |= op.use_empty();
    }
  return changed;
}

/// Returns whether it changed anything.
static bool raiseBlock(Block &block, const Rules &rules) {
  bool changed = raiseEach(block, [&](Operation *op) {
    for (auto *raise : {raiseNorm, raiseSoftcap, raiseSoftmax, raiseShift, raiseRope})
      if (!op->use_empty() && rankOf(op->getResult(0)) > 0)
        raise(op, rules);
    if (!op->use_empty() && rules.enabled(rule::RaiseAttention))
      if (Operation *weights = divideBeforeMixing(op))
        raiseSoftmax(weights, rules);
  });
  // The two large patterns stand on the small ones, and count uses.
  if (changed)
    eraseUnused(block);
  if (rules.enabled(rule::RaiseLoss))
    changed |= raiseLosses(block, rules);
  for (Operation &op : block) {
    if (auto loop = dyn_cast<LoopOp>(op))
      changed |= raiseBlock(loop.getBody().front(), rules);
    else if (auto softmax = dyn_cast<SoftmaxOp>(op); softmax && rules.enabled(rule::RaiseAttention))
      explainSoftmax(softmax, rules);
    else if (auto mixer = dyn_cast<MatmulOp>(op); mixer && rules.enabled(rule::RaiseAttention))
      changed |= raiseAttention(mixer, rules);
  }
  return changed;
}

namespace {

struct RaisePass : impl::RaisePassBase<RaisePass> {
  using RaisePassBase::RaisePassBase;

  void runOnOperation() override {
    Rules rules(disable, remarks);
    for (auto function : getOperation().getOps<func::FuncOp>())
      for (Block &block : function.getBody()) {
        if (!raiseBlock(block, rules))
          continue;
        simplify(block);
        // RoPE may have left a reshape, a slice or a negation behind its tables.
        if (!block.getOps<TableOp>().empty())
          foldTables(block);
      }
  }
};

} // namespace
} // namespace nc
