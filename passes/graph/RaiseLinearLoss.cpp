// Raises any function of a row of logits to nc.linear_loss.
#include "dialect/ir/LinearLoss.h"
#include "dialect/ir/Rows.h"
#include "passes/graph/LogitRows.h"
#include "passes/graph/RaiseLoss.h"
#include "passes/graph/Simplify.h"

using namespace mlir;

namespace nc {
namespace {

/// Copies ops into a region, as ops on one token's rows. What they read becomes its arguments.
class RowCopy {
public:
  RowCopy(const LogitRows &function, Build &outer)
      : function(function), outer(outer), builder(outer.builder.getContext()),
        b(builder, outer.loc), block(region.emplaceBlock()) {
    builder.setInsertionPointToEnd(&block);
    for (MatmulOp head : function.heads) {
      Value products = block.addArgument(typeOf(head).clone(shapeOf(head).back()), head.getLoc());
      const TokenLayout &layout = *function.layoutOf(head);
      copies[head].emplace_back(layout, b.reshape(products, layout.axes.rowOf(shapeOf(head))));
    }
  }

  ArrayRef<int64_t> tokens() const {
    return shapeOf(function.heads.front()->getResult(0)).drop_back();
  }

  Value copy(Value value, const TokenLayout &layout) {
    for (const auto &[known, row] : copies.lookup(value))
      if (known == layout)
        return row;
    Value row = function.layoutOf(value) ? copyMember(value, layout) : copyOther(value, layout);
    copies[value].emplace_back(layout, row);
    return row;
  }

  /// The part of a reduction that stays within a row.
  Value reduceRow(ReduceOp op) {
    const TokenLayout &layout = *function.layoutOf(op.getInput());
    Value row = copy(op.getInput(), layout);
    b.loc = op.getLoc();
    return b.reduce(op.getKind(), row, layout.axes.inRow(op.getAxes()));
  }

  void yield(ValueRange values) { b.op<YieldOp>(values); }

  Region region;
  SmallVector<Value> rows, shared;

private:
  Value copyMember(Value value, const TokenLayout &layout) {
    Operation *op = value.getDefiningOp();
    if (auto slice = dyn_cast<SliceOp>(op))
      if (const TokenLayout &whole = *function.layoutOf(slice.getInput()); whole != layout) {
        Value row = copy(slice.getInput(), whole);
        return b.reshape(row, layout.axes.rowOf(shapeOf(value)));
      }
    auto *use = llvm::find_if(op->getOpOperands(),
                              [&](OpOperand &operand) { return function.layoutOf(operand.get()); });
    return copyOp(op, *flowFromOperand(*use, function.layoutOf(use->get())->axes), layout);
  }

  /// What is as wide as the logits, such as one-hot targets, is built in the region too.
  Value copyOther(Value value, const TokenLayout &layout) {
    Shape row = layout.axes.rowOf(shapeOf(value));
    Operation *op = value.getDefiningOp();
    if (std::optional<double> number = splatValue(value))
      return b.splat(typeOf(value).clone(row), *number);
    if (auto iota = dyn_cast_or_null<IotaOp>(op)) {
      Type element = typeOf(value).getElementType();
      if (!layout.axes.contains(iota.getAxis()))
        return b.iota(row, layout.axes.inRow(iota.getAxis()), element);
      Value positions = outer.iota(withUnitRow(value, layout.axes), iota.getAxis(), element);
      return b.spread(argument(positions, layout), row);
    }
    bool isBuilt = op && isRowOp(op) && !isa<ConstantOp>(op) && !layout.axes.empty() &&
                   (isa<BroadcastOp>(op) || (function.isWide(row) && ++others < MostRowOps));
    std::optional<TokenFlow> flow = isBuilt ? flowFromResult(op, layout.axes) : std::nullopt;
    if (!flow)
      return argument(value, layout);
    auto broadcast = dyn_cast<BroadcastOp>(op);
    if (!broadcast)
      return copyOp(op, *flow, layout);

    // The input may vary along no token axis, or along only some, as a weight for each sequence
    // does.
    Value input = broadcast.getInput();
    Shape shape = withUnitRow(value, layout.axes);
    for (auto [axis, size] : llvm::zip(broadcast.getAxes(), shapeOf(input)))
      if (!layout.axes.contains(axis))
        shape[axis] = size;
    Value part;
    if (flow->operands[0].empty())
      part = copy(input, {});
    else if (flow->operands[0].tokensOf(shapeOf(input)) == layout.axes.tokensOf(shape))
      part = copy(input, {flow->operands[0], layout.slices});
    else
      part = argument(outer.broadcast(input, shape, broadcast.getAxes()), layout);
    return b.spread(b.reshape(part, layout.axes.rowOf(shape)), row);
  }

  static Shape withUnitRow(Value value, TokenAxes axes) {
    Shape shape(shapeOf(value));
    for (int64_t axis : llvm::seq(rankOf(value)))
      if (!axes.contains(axis))
        shape[axis] = 1;
    return shape;
  }

  Value copyOp(Operation *op, const TokenFlow &flow, const TokenLayout &layout) {
    SmallVector<Value> operands;
    for (auto [operand, axes] : llvm::zip(op->getOperands(), flow.operands))
      operands.push_back(copy(operand, {axes, layout.slices}));
    b.loc = op->getLoc();
    Shape row = flow.result.rowOf(shapeOf(op->getResult(0)));
    TokenAxes input = flow.operands[0];
    if (isa<ReshapeOp>(op))
      return b.reshape(operands[0], row);
    if (auto broadcast = dyn_cast<BroadcastOp>(op))
      return b.broadcast(operands[0], row, flow.result.inRow(broadcast.getAxes()));
    if (auto transpose = dyn_cast<TransposeOp>(op))
      return b.transpose(operands[0], input.inRow(transpose.getOrder()));
    if (auto reduce = dyn_cast<ReduceOp>(op))
      return b.reduce(reduce.getKind(), operands[0], input.inRow(reduce.getAxes()));
    Operation *made = builder.clone(*op);
    made->setOperands(operands);
    made->getResult(0).setType(typeOf(op->getResult(0)).clone(row));
    if (auto axis = op->getAttrOfType<IntegerAttr>("axis"))
      made->setAttr("axis", builder.getI64IntegerAttr(input.inRow(axis.getInt())));
    return made->getResult(0);
  }

  Value argument(Value value, const TokenLayout &layout) {
    Type type = typeOf(value).clone(layout.axes.rowOf(shapeOf(value)));
    if (layout.axes.empty()) {
      shared.push_back(value);
      return block.addArgument(type, value.getLoc());
    }
    rows.push_back(layout.toRows(outer, value, tokens()));
    return block.insertArgument(block.getNumArguments() - shared.size(), type, value.getLoc());
  }

  const LogitRows &function;
  Build &outer;
  OpBuilder builder;
  Build b;
  Block &block;
  DenseMap<Value, SmallVector<std::pair<TokenLayout, Value>, 1>> copies;
  size_t others = 0;
};

} // namespace

/// The operand whose negative elements make `row` zero, as targets do that pick no logit.
static Value targetsOf(LinearLossOp op, Value row, int depth = 8) {
  Operation *source = stripViews(row).getDefiningOp();
  if (auto sum = dyn_cast_or_null<ReduceOp>(source); sum && sizeOf(sum) == 1) {
    std::optional<Term> targets = targetsPickedBy(sum);
    auto argument = targets ? dyn_cast<BlockArgument>(targets->value()) : nullptr;
    Value operand = argument ? op.getOperand(op.getXs().size() + argument.getArgNumber()) : nullptr;
    return operand && sizeOf(argument) == 1 && llvm::is_contained(op.getRows(), operand) ? operand
                                                                                         : nullptr;
  }
  if (depth > 0 && isa_and_nonnull<MulOp, NegOp>(source))
    for (Value factor : source->getOperands())
      if (Value targets = targetsOf(op, factor, depth - 1))
        return targets;
  return nullptr;
}

/// The results of `op`, under a mask where the region hides one.
static SmallVector<Value> maskedResults(Build &b, LinearLossOp op) {
  SmallVector<Value> results = op.getResults();
  for (auto [result, row] : llvm::zip(results, op.getBody().front().back().getOperands()))
    if (Value targets = sizeOf(row) == 1 ? targetsOf(op, row) : nullptr) {
      Value counts = b.compare(Predicate::Ge, targets, b.like(targets, 0));
      result = orZero(b, b.reshape(counts, shapeOf(result)), result);
    }
  return results;
}

static void raise(const LogitRows &function, const Rules &rules) {
  MatmulOp first = function.heads.front();
  // Only at the end of the block is all known that the function reads.
  Operation *end = first->getBlock()->getTerminator();
  OpBuilder builder(end);
  Build b(builder, function.totals.empty() ? function.results.back().getLoc()
                                           : function.totals.back()->getLoc());
  RowCopy body(function, b);
  SmallVector<Value> yielded, xs, weights;
  for (Value result : function.results)
    yielded.push_back(body.copy(result, *function.layoutOf(result)));
  for (ReduceOp total : function.totals)
    yielded.push_back(body.reduceRow(total));
  body.yield(yielded);

  auto forAllTokens = [&](ArrayRef<int64_t> row) {
    return llvm::to_vector<6>(llvm::concat<const int64_t>(body.tokens(), row));
  };
  for (MatmulOp head : function.heads) {
    xs.push_back(b.reshape(head.getLhs(), forAllTokens(shapeOf(head.getLhs()).back())));
    weights.push_back(head.getRhs());
  }
  auto types = llvm::map_to_vector(
      yielded, [&](Value row) -> Type { return typeOf(row).clone(forAllTokens(shapeOf(row))); });
  auto op = b.op<LinearLossOp>(types, xs, weights, body.rows, body.shared, ValueRange(),
                               DenseI64ArrayAttr(), first.getReads());
  op.getBody().takeBody(body.region);
  shareSoftmaxes(op, rules);
  rules.fired(op, rule::RaiseLoss,
              "a function of a row of " + Twine(LinearLoss{op}.classes()) + " logits");

  SmallVector<Value> results = maskedResults(b, op);
  // The totals come first, as the input of one may be a result too.
  for (auto [index, rows] : llvm::enumerate(llvm::drop_begin(results, function.results.size()))) {
    ReduceOp total = function.totals[index];
    const TokenLayout &layout = *function.layoutOf(total.getInput());
    Shape shape(shapeOf(total.getInput()));
    for (int64_t axis : total.getAxes())
      if (!layout.axes.contains(axis))
        shape[axis] = 1;
    total.getInputMutable().assign(layout.fromRows(b, rows, shape));
  }
  for (auto [old, rows] : llvm::zip(function.results, results))
    Value(old).replaceUsesWithIf(
        function.layoutOf(old)->fromRows(b, rows, shapeOf(old)), [&](OpOperand &use) {
          Operation *user = use.getOwner();
          return user->getNumResults() != 1 || !function.layoutOf(user->getResult(0));
        });
  for (Operation *later : function.later)
    later->moveBefore(end);
}

bool raiseLinearLosses(Block &block, const Rules &rules) {
  bool changed = false;
  DenseSet<Operation *> seen;
  // Raising a loss erases matmuls and moves others.
  for (bool again = true; std::exchange(again, false);)
    for (MatmulOp product : block.getOps<MatmulOp>()) {
      if (!seen.insert(product).second)
        continue;
      Readers readers(product);
      if (!readers.suggestLoss())
        continue;
      LogitRows function(product);
      if (function.obstacle && readers.hasLogSoftmax)
        rules.declined(function.obstacle, rule::RaiseLoss, function.reason);
      if (function.obstacle || (function.results.empty() && function.totals.empty()))
        continue;
      seen.insert_range(function.heads);
      raise(function, rules);
      eraseUnused(block);
      changed = again = true;
      break;
    }
  return changed;
}

} // namespace nc
