#include "passes/batch/Axes.h"

#include "dialect/Attributes.h"

using namespace mlir;

namespace nc {

using Visit = llvm::function_ref<void(AxisMap)>;

static void forMatmulCuts(MatmulOp op, Visit visit) {
  int64_t batch = rankOf(op.getRhs()) - 2;
  int64_t last = rankOf(op.getLhs()) - 1;
  for (int64_t axis = 0; axis < last; ++axis)
    visit({{axis, axis < batch ? axis : NoAxis}, {axis}});
  visit({{NoAxis, batch + 1}, {last}});
  visit({{last, batch}, {NoAxis}});
}

static void forReshapeCuts(ReshapeOp op, int64_t length, Visit visit) {
  ArrayRef<int64_t> from = shapeOf(op.getInput());
  ArrayRef<int64_t> to = shapeOf(op);
  for (int64_t i = 0; i < std::ssize(from); ++i)
    for (int64_t j = 0; j < std::ssize(to); ++j)
      if (from[i] % length == 0 && to[j] % length == 0 &&
          product(from.take_front(i)) == product(to.take_front(j)))
        visit({{i}, {j}});
}

static void forCuts(Operation *op, int64_t length, Visit visit) {
  unsigned operands = op->getNumOperands();
  int64_t rank = rankOf(op->getResult(0));
  // The first `cutOperands` operands and the result share every axis but one.
  auto allBut = [&](int64_t excluded, unsigned cutOperands) {
    for (int64_t axis = 0; axis < rank; ++axis) {
      AxisMap map{Shape(cutOperands, axis), {axis}};
      map.operands.resize(operands, NoAxis);
      if (axis != excluded)
        visit(map);
    }
  };
  if (op->hasTrait<Pointwise>() || isa<SoftcapOp>(op) || splatValue(op->getResult(0))) {
    allBut(NoAxis, operands);
    return;
  }
  llvm::TypeSwitch<Operation *>(op)
      .Case<IotaOp, SliceOp, PadOp, ConcatOp, ShiftOp>(
          [&](auto o) { allBut(o.getAxis(), operands); })
      .Case<DynamicSliceOp, UpdateOp>([&](auto o) { allBut(o.getAxis(), operands - 1); })
      .Case<RmsNormOp, L2NormOp, SoftmaxOp>([&](auto) { allBut(rank - 1, 1); })
      .Case([&](RopeOp) { visit({{0, NoAxis, NoAxis}, {0}}); })
      .Case([&](ReshapeOp reshape) { forReshapeCuts(reshape, length, visit); })
      .Case([&](MatmulOp matmul) { forMatmulCuts(matmul, visit); })
      .Case([&](TransposeOp transpose) {
        for (int64_t axis = 0; axis < rank; ++axis)
          visit({{transpose.getOrder()[axis]}, {axis}});
      })
      .Case([&](BroadcastOp broadcast) {
        Shape sources(rank, NoAxis);
        for (auto [source, axis] : llvm::enumerate(broadcast.getAxes()))
          if (shapeOf(broadcast.getInput())[source] == shapeOf(broadcast)[axis])
            sources[axis] = static_cast<int64_t>(source);
        for (int64_t axis = 0; axis < rank; ++axis) {
          // An axis of size 1 is also the same everywhere.
          if (sources[axis] != NoAxis && shapeOf(broadcast)[axis] == 1)
            visit({{NoAxis}, {axis}});
          visit({{sources[axis]}, {axis}});
        }
      })
      .Case([&](ReduceOp reduce) {
        int64_t kept = 0;
        for (int64_t axis = 0; axis < rankOf(reduce.getInput()); ++axis)
          if (!llvm::is_contained(reduce.getAxes(), axis))
            visit({{axis}, {kept++}});
          else if (reduce.getKind() == Reduction::Sum)
            visit({{axis}, {NoAxis}});
      })
      .Case([&](GatherOp gather) {
        for (int64_t axis = 0; axis < rankOf(gather.getIds()); ++axis)
          visit({{NoAxis, axis}, {axis}});
      })
      .Case([&](ScatterAddOp scatter) {
        for (int64_t axis = 0; axis < rankOf(scatter.getIds()); ++axis)
          visit({{NoAxis, axis, axis}, {NoAxis}});
      })
      .Case<AttentionOp, AttentionGradOp>([&](auto attention) {
        AxisMap map{Shape(operands - attention.getTables().size(), 0),
                    Shape(op->getNumResults(), 0)};
        map.operands.resize(operands, NoAxis);
        visit(map);
      })
      .Case([&](LinearCrossEntropyOp) {
        for (int64_t axis = 0; axis < rank; ++axis)
          visit({{axis, NoAxis, axis}, {axis}});
      })
      .Case([&](LinearCrossEntropyGradOp) {
        for (int64_t axis = 0; axis < rank; ++axis)
          visit({{axis, NoAxis, axis, axis}, {axis, axis, NoAxis}});
      });
}

static std::optional<AxisMap> findCut(Operation *op, int64_t length,
                                      llvm::function_ref<bool(const AxisMap &)> fits) {
  std::optional<AxisMap> found;
  if (op->getNumResults() > 0)
    forCuts(op, length, [&](AxisMap map) {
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
