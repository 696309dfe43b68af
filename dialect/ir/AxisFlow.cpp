// How an axis flows through the ops that have `Nc_OwnFlow`. A cut is {operands' axes, results'
// axes}.
#include "dialect/Ops.h"

using namespace mlir;

namespace nc {

void cutSharedAxes(Operation *op, int64_t excluded, CutVisitor visit) {
  for (int64_t axis = 0; axis < rankOf(op->getResult(0)); ++axis) {
    if (axis == excluded)
      continue;
    AxisMap map{{}, {axis}};
    for (Value operand : op->getOperands())
      map.operands.push_back(rankOf(operand) > 0 ? axis : NoAxis);
    visit(std::move(map));
  }
}

void ConstantOp::forEachCut(int64_t length, CutVisitor visit) {
  if (splatValue(getResult()))
    cutSharedAxes(*this, NoAxis, visit);
}

void BroadcastOp::forEachCut(int64_t length, CutVisitor visit) {
  ArrayRef<int64_t> shape = shapeOf(getResult());
  Shape sources(shape.size(), NoAxis);
  for (auto [source, axis] : llvm::enumerate(getAxes()))
    if (shapeOf(getInput())[source] == shape[axis])
      sources[axis] = static_cast<int64_t>(source);
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    // An axis of size 1 is also the same everywhere.
    if (sources[axis] != NoAxis && shape[axis] == 1)
      visit({{NoAxis}, {axis}});
    visit({{sources[axis]}, {axis}});
  }
}

void ReshapeOp::forEachCut(int64_t length, CutVisitor visit) {
  ArrayRef<int64_t> from = shapeOf(getInput());
  ArrayRef<int64_t> to = shapeOf(getResult());
  for (int64_t i = 0; i < std::ssize(from); ++i)
    for (int64_t j = 0; j < std::ssize(to); ++j)
      if (from[i] % length == 0 && to[j] % length == 0 &&
          product(from.take_front(i)) == product(to.take_front(j)))
        visit({{i}, {j}});
}

void TransposeOp::forEachCut(int64_t length, CutVisitor visit) {
  for (int64_t axis = 0; axis < rankOf(getResult()); ++axis)
    visit({{getOrder()[axis]}, {axis}});
}

void GatherOp::forEachCut(int64_t length, CutVisitor visit) {
  for (int64_t axis = 0; axis < rankOf(getIds()); ++axis)
    visit({{NoAxis, axis}, {axis}});
}

void ScatterAddOp::forEachCut(int64_t length, CutVisitor visit) {
  for (int64_t axis = 0; axis < rankOf(getIds()); ++axis)
    visit({{NoAxis, axis, axis}, {NoAxis}});
}

void TakeOp::forEachCut(int64_t length, CutVisitor visit) {
  cutSharedAxes(*this, getAxis(), visit);
  visit({{NoAxis, getAxis()}, {getAxis()}});
}

void ScatterOp::forEachCut(int64_t length, CutVisitor visit) {
  cutSharedAxes(*this, getAxis(), visit);
  // Each part would add the input once more.
  if (splatValue(getInput()) == 0.0)
    visit({{NoAxis, getAxis(), getAxis()}, {NoAxis}});
}

void ReduceOp::forEachCut(int64_t length, CutVisitor visit) {
  int64_t kept = 0;
  for (int64_t axis = 0; axis < rankOf(getInput()); ++axis)
    if (!llvm::is_contained(getAxes(), axis))
      visit({{axis}, {kept++}});
    else if (getKind() == Reduction::Sum)
      visit({{axis}, {NoAxis}});
}

void MatmulOp::forEachCut(int64_t length, CutVisitor visit) {
  int64_t batch = rankOf(getRhs()) - 2;
  int64_t last = rankOf(getLhs()) - 1;
  for (int64_t axis = 0; axis < last; ++axis)
    visit({{axis, axis < batch ? axis : NoAxis}, {axis}});
  visit({{NoAxis, batch + 1}, {last}});
  visit({{last, batch}, {NoAxis}});
}

void RopeOp::forEachCut(int64_t length, CutVisitor visit) { visit({{0, NoAxis, NoAxis}, {0}}); }

/// Along the batch, which RoPE's tables lack, and perhaps a capture or the live tiles.
template <typename Op> static AxisMap cutAttention(Op op) {
  AxisMap map{Shape(op->getNumOperands() - op.getExtras().size(), 0),
              Shape(op->getNumResults(), 0)};
  map.operands.append(op.getTables().size(), NoAxis);
  for (Value extra : op.getExtras().drop_front(op.getTables().size()))
    map.operands.push_back(shapeOf(extra)[0] > 1 || extra == op.getDlse() ? 0 : NoAxis);
  return map;
}

void AttentionOp::forEachCut(int64_t length, CutVisitor visit) { visit(cutAttention(*this)); }

void AttentionGradOp::forEachCut(int64_t length, CutVisitor visit) { visit(cutAttention(*this)); }

void LinearCrossEntropyOp::forEachCut(int64_t length, CutVisitor visit) {
  for (int64_t axis = 0; axis < rankOf(getLosses()); ++axis)
    visit({{axis, NoAxis, axis}, {axis}});
}

void LinearCrossEntropyGradOp::forEachCut(int64_t length, CutVisitor visit) {
  for (int64_t axis = 0; axis < rankOf(getLosses()); ++axis)
    visit({{axis, NoAxis, axis, axis}, {axis, axis, NoAxis}});
}

} // namespace nc
