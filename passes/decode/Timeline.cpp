#include "passes/decode/Timeline.h"

#include "dialect/Attributes.h"
#include "dialect/ir/Attention.h"
#include "passes/graph/Mask.h"

using namespace mlir;

namespace nc {

static LogicalResult decline(Operation *op, const Twine &why) {
  emitWarning(op->getLoc()) << "decoding cannot use a cache: " << op->getName() << " " << why;
  return failure();
}

LogicalResult Timeline::follow(func::FuncOp forward) {
  for (BlockArgument argument : forward.getArguments()) {
    auto axis = forward.getArgAttrOfType<IntegerAttr>(argument.getArgNumber(), attr::TimeAxis);
    if (!axis)
      continue;
    int64_t own = shapeOf(argument)[axis.getInt()];
    if (length != 0 && own != length)
      return decline(forward, "has inputs of different lengths");
    length = own;
    axes[argument] = axis.getInt();
  }
  // One position could not be told from the other axes of size 1.
  if (length < 2)
    return decline(forward, "has no input with an nc.time_axis of two or more positions");

  for (Operation &op : forward.front().without_terminator()) {
    auto *followed =
        llvm::find_if(op.getOpOperands(), [&](OpOperand &use) { return axes.contains(use.get()); });
    if (std::optional<Delay> delay = delayOf(&op)) {
      axes[op.getResult(0)] = axes.lookup(delay->source);
      ops[&op] = {};
      delays[&op] = *delay;
      keep(delay->source);
    } else if (followed != op.getOpOperands().end() && failed(follow(&op, *followed))) {
      return failure();
    }
  }
  Operation *end = forward.front().getTerminator();
  if (!llvm::all_of(end->getOperands(), [&](Value result) { return axes.contains(result); }))
    return decline(end, "gives a result that has no time axis");
  return success();
}

void Timeline::keep(Value source) {
  int64_t floats = typeOf(source).getElementType().isF32() ? 1 : 2;
  if (kept.insert(source).second)
    keptPerToken += floats * sizeOf(source) / length;
}

/// A shift along time, or the first positions of a value moved to the end.
std::optional<Timeline::Delay> Timeline::delayOf(Operation *op) const {
  auto isAlongTime = [&](Value source, int64_t axis) {
    return axes.lookup_or(source, NoAxis) == axis && shapeOf(source)[axis] == length &&
           typeOf(source) == typeOf(op->getResult(0));
  };
  if (auto shift = dyn_cast<ShiftOp>(op); shift && isAlongTime(shift.getInput(), shift.getAxis()))
    return Delay{shift.getInput(), 1};
  auto pad = dyn_cast<PadOp>(op);
  auto slice = pad ? pad.getInput().getDefiningOp<SliceOp>() : nullptr;
  if (slice && slice.getAxis() == pad.getAxis() && slice.getStart() == 0 &&
      isAlongTime(slice.getInput(), pad.getAxis()) &&
      pad.getStart() + shapeOf(slice)[pad.getAxis()] == length)
    return Delay{slice.getInput(), pad.getStart()};
  return std::nullopt;
}

LogicalResult Timeline::follow(Operation *op, OpOperand &followed) {
  if (auto attention = dyn_cast<AttentionOp>(op))
    return followAttention(attention);
  if (isa<RopeOp>(op))
    return add(op, {{1, 0, 0}, {1}});
  int64_t axis = axes.lookup(followed.get());
  if (auto sum = dyn_cast<CumsumOp>(op);
      sum && sum.getAxis() == axis && !sum.getReverse() && shapeOf(sum)[axis] == length) {
    keep(sum.getInput());
    return add(op, {{axis}, {axis}});
  }
  auto isDelay = [&](Operation *user) { return isa<PadOp>(user) && delayOf(user); };
  if (auto slice = dyn_cast<SliceOp>(op);
      slice && slice.getAxis() == axis && llvm::all_of(op->getUsers(), isDelay))
    return success();
  std::optional<AxisMap> cut = cutByOperand(op, followed.getOperandNumber(), axis, length);
  if (!cut || llvm::is_contained(cut->results, NoAxis))
    return decline(op, "mixes positions");
  return add(op, *cut);
}

LogicalResult Timeline::followAttention(AttentionOp op) {
  ArrayRef<int64_t> q = shapeOf(op.getQ());
  // A finite mask may have stayed in the region. No step can see the keys that come after it.
  KeyRange likely = likelyKeys(op);
  bool causal = likely.causal && likely.offset == 0;
  if (!causal || op.getOffset() != 0 || q[1] != length || shapeOf(op.getK())[1] != length)
    return decline(op, "is not causal attention of a sequence to itself");
  if (op.getLive())
    return decline(op, "has its live tiles already");
  if (q[0] > 1 && !op.getScore().getArgument(1).use_empty())
    return decline(op, "has several rows and a score that depends on the head");
  attendedPerToken += (sizeOf(op.getK()) + sizeOf(op.getV())) / length;
  AxisMap cut{{1, 1, 1}, {1, 2}};
  for (Value capture : op.getCaptures()) {
    bool byKey = shapeOf(capture)[KeyAxis] > 1 && axes.contains(capture);
    int64_t axis = shapeOf(capture)[QueryAxis] > 1 ? int64_t{QueryAxis}
                   : byKey                         ? int64_t{KeyAxis}
                                                   : NoAxis;
    if (axis == KeyAxis)
      keep(capture);
    cut.operands.push_back(axis);
  }
  return add(op, cut);
}

LogicalResult Timeline::add(Operation *op, const AxisMap &cut) {
  for (auto [operand, axis] : llvm::zip(op->getOperands(), cut.operands))
    if (axes.lookup_or(operand, axis) != axis)
      return decline(op, "pairs each position with others");
  for (auto [result, axis] : llvm::zip(op->getResults(), cut.results))
    axes[result] = axis;
  ops[op] = cut;
  return success();
}

} // namespace nc
