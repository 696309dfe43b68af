#include "passes/batch/Axes.h"

#include "dialect/Attributes.h"
#include "dialect/ir/Build.h"
#include "passes/Marks.h"
#include "passes/graph/Simplify.h"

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

void flattenBatchFirst(func::FuncOp entry) {
  auto [argumentAxes, rows] = batchAxesOf(entry);
  if (rows < 2)
    return;
  llvm::DenseMap<Value, int64_t> axes;
  for (auto [argument, axis] : llvm::zip(entry.getArguments(), argumentAxes))
    axes[argument] = axis;
  // How often the rows of a flattened matrix run through the batch; 0 if they do not.
  auto laps = [&](Value matrix) -> int64_t {
    auto flat = matrix.getDefiningOp<ReshapeOp>();
    int64_t axis = flat ? axes.lookup_or(flat.getInput(), NoAxis) : NoAxis;
    int64_t outer = axis == NoAxis ? 0 : product(shapeOf(flat.getInput()).take_front(axis));
    return outer > 0 && shapeOf(matrix)[0] % (outer * rows) == 0 ? outer : 0;
  };
  bool changed = false;
  for (Operation &op : entry.front()) {
    auto matmul = dyn_cast<MatmulOp>(op);
    auto flip =
        matmul && rankOf(matmul) == 2 ? matmul.getLhs().getDefiningOp<TransposeOp>() : nullptr;
    int64_t outer = flip && flip.getOrder()[0] == 1 ? laps(flip.getInput()) : 0;
    if (outer > 1 && laps(matmul.getRhs()) == outer) {
      MarkingBuilder builder(matmul);
      Build b(builder, op.getLoc());
      auto reorder = [&](Value matrix) {
        Value x = b.reshape(matrix.getDefiningOp()->getOperand(0),
                            {outer, rows, sizeOf(matrix) / (outer * rows)});
        return b.reshape(b.transpose(x, {1, 0, 2}), shapeOf(matrix));
      };
      matmul.getLhsMutable().assign(b.flip(reorder(flip.getInput())));
      matmul.getRhsMutable().assign(reorder(matmul.getRhs()));
      changed = true;
    }
    for (OpOperand &use : op.getOpOperands())
      if (int64_t axis = axes.lookup_or(use.get(), NoAxis); axis != NoAxis)
        if (std::optional<AxisMap> cut = cutByOperand(&op, use.getOperandNumber(), axis, rows))
          for (auto [result, own] : llvm::zip(op.getResults(), cut->results))
            axes.try_emplace(result, own);
  }
  if (changed)
    eraseUnused(entry.front());
}

} // namespace nc
