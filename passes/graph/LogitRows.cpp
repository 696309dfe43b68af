#include "passes/graph/LogitRows.h"

#include "dialect/ir/LinearLoss.h"
#include "passes/graph/RaiseLoss.h"

using namespace mlir;

namespace nc {

static constexpr size_t MostHeads = 8;

LogitRows::LogitRows(MatmulOp product) : heads{product}, classes(shapeOf(product).back()) {
  while (!walk())
    if (obstacle)
      return;
  leaveOutLinearEnds();
  for (Operation *op : reached) {
    if (!isMember(op)) {
      later.push_back(op);
      continue;
    }
    if (!holdsLogits(op->getResult(0)) &&
        !llvm::all_of(op->getUsers(), [&](Operation *user) { return readsInside(user); }))
      results.push_back(op->getResult(0));
  }
}

const TokenLayout *LogitRows::layoutOf(Value value) const {
  auto found = members.find(value);
  return found == members.end() ? nullptr : &found->second.layout;
}

bool LogitRows::isMember(Operation *op) const {
  return op->getNumResults() == 1 && members.contains(op->getResult(0));
}

bool LogitRows::readsInside(Operation *op) const {
  return isMember(op) || llvm::is_contained(totals, op);
}

bool LogitRows::walk() {
  members.clear();
  reached.clear();
  totals.clear();
  Operation *op =
      *llvm::min_element(heads, [](MatmulOp a, MatmulOp b) { return a->isBeforeInBlock(b); });
  for (; op->getNextNode(); op = op->getNextNode()) {
    bool depends = false;
    op->walk([&](Operation *inner) {
      for (Value operand : inner->getOperands())
        depends |= reached.contains(operand.getDefiningOp());
    });
    if (depends && !visit(op))
      return false;
    if (!depends && llvm::is_contained(heads, op))
      members[op->getResult(0)] = {{TokenAxes::before(op->getResult(0))}, true};
    if (depends || isMember(op))
      reached.insert(op);
  }
  return true;
}

bool LogitRows::visit(Operation *op) {
  StringRef why = "needs more than one token's logits";
  auto *use = llvm::find_if(op->getOpOperands(),
                            [&](OpOperand &operand) { return members.contains(operand.get()); });
  if (use != op->getOpOperands().end() && isRowOp(op))
    why = admit(op, *use);
  if (why.empty())
    return !isMember(op) || !holdsLogits(use->get()) ||
           llvm::none_of(op->getOperands(), [&](Value operand) { return findHead(operand); });

  op->walk([&](Operation *inner) {
    if (llvm::any_of(inner->getOperands(), [&](Value x) { return holdsLogits(x); }))
      obstacle = op;
  });
  if (llvm::is_contained(heads, op)) {
    obstacle = op;
    why = "gives logits that depend on those of another head";
  }
  if (obstacle)
    reason = (op->getName().getStringRef() + " " + why).str();
  return !obstacle;
}

StringRef LogitRows::admit(Operation *op, OpOperand &use) {
  if (members.size() > MostRowOps)
    return "comes after too many other ops on the logits";
  TokenLayout layout = members.at(use.get()).layout;
  ArrayRef<int64_t> shape = shapeOf(use.get());
  auto slice = dyn_cast<SliceOp>(op);
  auto reduce = dyn_cast<ReduceOp>(op);
  if (slice && layout.axes.contains(slice.getAxis())) {
    int64_t axis = slice.getAxis(), length = shapeOf(slice)[axis];
    int64_t outer = product(layout.axes.tokensOf(shape.take_front(axis)));
    int64_t inner = product(layout.axes.tokensOf(shape)) / outer / shape[axis];
    layout.slices.push_back({outer, shape[axis], inner, slice.getStart(), length});
    if (length == 1)
      layout.axes.erase(axis);
  } else if (reduce && layout.axes.inRow(reduce.getAxes()).size() < reduce.getAxes().size()) {
    Shape kept(shape);
    for (int64_t axis : reduce.getAxes())
      kept[axis] = 1;
    if (product(layout.axes.rowOf(shape)) == 1 || product(layout.axes.rowOf(kept)) > 1)
      return "reduces each class over the tokens";
    totals.push_back(reduce);
    return {};
  } else {
    std::optional<TokenFlow> flow = flowFromOperand(use, layout.axes);
    if (!flow)
      return "mixes or reorders the logits of different tokens";
    for (auto [operand, axes] : llvm::zip(op->getOperands(), flow->operands)) {
      const TokenLayout *own = layoutOf(operand);
      if (own && *own != TokenLayout{axes, layout.slices})
        return "pairs the logits of different tokens";
      if (!own && reached.contains(operand.getDefiningOp()))
        return "applies to the logits what was computed from those of several tokens";
    }
    layout.axes = flow->result;
  }
  // A few of many classes, such as the top five, are as good as one.
  int64_t row = product(layout.axes.rowOf(shapeOf(op->getResult(0))));
  bool isFew = row == 1 || (classes >= 1024 && 16 * row <= classes);
  bool readsLogits = llvm::any_of(op->getOperands(), [&](Value x) { return holdsLogits(x); });
  members[op->getResult(0)] = {layout, readsLogits && !isFew};
  return {};
}

/// Adds a matmul of as many tokens that `value` comes from, such as a teacher's.
bool LogitRows::findHead(Value value) {
  MatmulOp first = heads.front();
  SetVector<Value> sources;
  sources.insert(value);
  for (size_t next = 0; next < sources.size() && next < MostRowOps; ++next) {
    Operation *op = sources[next].getDefiningOp();
    if (!op || op->getBlock() != first->getBlock() || reached.contains(op))
      continue;
    if (auto head = dyn_cast<MatmulOp>(op)) {
      if (rankOf(head.getRhs()) != 2 || head.getReads() != first.getReads() ||
          product(shapeOf(head).drop_back()) != product(shapeOf(first).drop_back()) ||
          heads.size() == MostHeads)
        continue;
      heads.push_back(head);
      return true;
    }
    if (isRowOp(op))
      for (Value operand : op->getOperands())
        if (2 * sizeOf(operand) > sizeOf(value))
          sources.insert(operand);
  }
  return false;
}

/// Outside the function, masks and weights show which tokens count.
void LogitRows::leaveOutLinearEnds() {
  auto varies = [&](Value x) { return members.contains(x); };
  for (Operation *op : llvm::reverse(reached)) {
    if (!isMember(op) || isa<MatmulOp>(op) ||
        llvm::any_of(op->getOperands(), [&](Value x) { return holdsLogits(x); }) ||
        llvm::any_of(op->getUsers(), [&](Operation *user) { return readsInside(user); }))
      continue;
    Value result = op->getResult(0);
    if (isLinear(op, varies) || isWide(layoutOf(result)->axes.rowOf(shapeOf(result))))
      members.erase(result);
  }
}

} // namespace nc
