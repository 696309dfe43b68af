#include "passes/batch/Axes.h"

#include "dialect/Attributes.h"

using namespace mlir;

namespace nc {

static std::optional<AxisMap> findCut(Operation *op, int64_t length,
                                      llvm::function_ref<bool(const AxisMap &)> fits) {
  std::optional<AxisMap> found;
  if (auto flow = dyn_cast<AxisFlowInterface>(op))
    flow.forEachCut(length, [&](AxisMap map) {
      if (!found && fits(map))
        found = std::move(map);
    });
  return found;
}

std::optional<AxisMap> cutByOperand(Operation *op, unsigned operand, int64_t axis, int64_t length) {
  return findCut(op, length, [&](const AxisMap &map) { return map.operands[operand] == axis; });
}

std::optional<AxisMap> cutByResult(Value value, int64_t axis, int64_t length) {
  Operation *op = value.getDefiningOp();
  if (!op || op->getNumResults() != 1)
    return std::nullopt;
  return findCut(op, length, [&](const AxisMap &map) { return map.results[0] == axis; });
}

RankedTensorType AxisResizer::resized(Value value, int64_t axis) const {
  Shape shape(shapeOf(value));
  if (axis != NoAxis)
    shape[axis] = shape[axis] / length * newLength;
  return typeOf(value).clone(shape);
}

bool AxisResizer::isUniform(Value value, int64_t axis, int64_t length) {
  // Building a value again recurses, and a long chain would be cheaper to keep anyway.
  constexpr unsigned MostOps = 256;
  llvm::SmallSetVector<std::pair<Value, int64_t>, 8> needed;
  needed.insert({value, axis});
  for (unsigned next = 0; next < needed.size(); ++next) {
    auto [current, along] = needed[next];
    std::optional<AxisMap> cut = cutByResult(current, along, length);
    if (!cut || next == MostOps)
      return false;
    for (auto [operand, source] : llvm::zip(current.getDefiningOp()->getOperands(), cut->operands))
      if (source != NoAxis)
        needed.insert({operand, source});
  }
  return true;
}

Value AxisResizer::operand(Value value, int64_t axis) {
  if (Value known = counterparts.lookup({value, axis}))
    return known;
  std::optional<AxisMap> cut = axis == NoAxis ? std::nullopt : cutByResult(value, axis, length);
  return cut ? clone(value.getDefiningOp(), *cut)->getResult(0) : value;
}

Operation *AxisResizer::clone(Operation *op, const AxisMap &cut) {
  SmallVector<Value> operands;
  for (auto [value, axis] : llvm::zip(op->getOperands(), cut.operands))
    operands.push_back(operand(value, axis));
  Operation *copy = builder.clone(*op);
  copy->setOperands(operands);
  for (auto [old, fresh, axis] : llvm::zip(op->getResults(), copy->getResults(), cut.results)) {
    fresh.setType(resized(old, axis));
    map(old, axis, fresh);
  }
  if (auto constant = dyn_cast<ConstantOp>(copy); constant && cut.results[0] != NoAxis)
    constant.setValueAttr(
        cast<DenseElementsAttr>(constant.getValue()).resizeSplat(typeOf(constant)));
  return copy;
}

std::pair<Shape, int64_t> batchAxesOf(func::FuncOp entry) {
  Shape axes(entry.getNumArguments(), NoAxis);
  llvm::SmallSetVector<int64_t, 2> sizes;
  for (BlockArgument argument : entry.getArguments())
    if (auto axis = entry.getArgAttrOfType<IntegerAttr>(argument.getArgNumber(), attr::BatchAxis)) {
      axes[argument.getArgNumber()] = axis.getInt();
      sizes.insert(shapeOf(argument)[axis.getInt()]);
    }
  return {axes, sizes.size() == 1 ? sizes.front() : 0};
}

} // namespace nc
