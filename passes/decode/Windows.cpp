// A slice, pad or concat along time makes a window: a value whose element i no longer belongs to
// position i. Where windows lead to a value of the full length again, that value is built anew from
// whole rows and their delays:
//
//   concat(x[:1], x[1:] + x[:-1])   becomes   select(position < 1, x, x + delay(x, 1))
#include "passes/decode/Windows.h"

#include "dialect/Attributes.h"
#include "dialect/ir/Build.h"
#include "passes/batch/Axes.h"

using namespace mlir;

namespace nc {
namespace {

/// Bounds the recursion, and the ops that are built for one value.
constexpr int MaxDepth = 256, MaxSteps = 4096;

/// Where time lies in a value. The axis may hold a run of elements for each position.
struct Span {
  int64_t axis = NoAxis;
  int64_t positions = 0;
  bool isWindow = false;
};

/// The axis along which `op` moves or drops elements, if it is a slice, a pad or a concat.
int64_t movedAxis(Operation *op) {
  return isa<SliceOp, PadOp, ConcatOp>(op) ? op->getAttrOfType<IntegerAttr>("axis").getInt()
                                           : NoAxis;
}

class Aligner {
public:
  explicit Aligner(func::FuncOp forward) : builder(forward), b(builder, forward.getLoc()) {
    for (BlockArgument argument : forward.getArguments())
      if (auto axis =
              forward.getArgAttrOfType<IntegerAttr>(argument.getArgNumber(), attr::TimeAxis)) {
        length = shapeOf(argument)[axis.getInt()];
        spans[argument] = {axis.getInt(), length};
      }
  }

  void visit(Operation *op) {
    std::optional<Span> span = spanOf(op);
    if (!span)
      return;
    Value result = op->getResult(0);
    spans[result] = *span;
    if (!span->isWindow || span->positions != length)
      return;
    if (isDelay(op)) {
      spans[result].isWindow = false;
      return;
    }
    builder.setInsertionPoint(op);
    b.loc = op->getLoc();
    steps = 0;
    if (Value whole = align(result, *span, 0, 0)) {
      result.replaceAllUsesWith(whole);
      spans[whole] = {span->axis, length};
    }
  }

private:
  std::optional<Span> spanOf(Operation *op) {
    auto *use = llvm::find_if(op->getOpOperands(),
                              [&](OpOperand &each) { return spans.contains(each.get()); });
    if (use == op->getOpOperands().end() || op->getNumResults() == 0)
      return std::nullopt;
    Span span = spans.lookup(use->get());
    if (movedAxis(op) == span.axis) {
      if (shapeOf(use->get())[span.axis] != span.positions)
        return std::nullopt;
      return Span{span.axis, shapeOf(op->getResult(0))[span.axis], true};
    }
    std::optional<AxisMap> cut =
        cutByOperand(op, use->getOperandNumber(), span.axis, span.positions);
    if (cut && cut->results[0] != NoAxis) {
      if (op->getNumResults() == 1)
        cuts[op] = *cut;
      return Span{cut->results[0], span.positions, span.isWindow};
    }
    // Attention, a shift and the like keep time where it is. The timeline judges them.
    Value result = op->getResult(0);
    if (span.isWindow || rankOf(result) != rankOf(use->get()) ||
        shapeOf(result)[span.axis] != length)
      return std::nullopt;
    return span;
  }

  bool isDelay(Operation *op) const {
    auto pad = dyn_cast<PadOp>(op);
    auto slice = pad ? pad.getInput().getDefiningOp<SliceOp>() : nullptr;
    return slice && slice.getAxis() == pad.getAxis() && slice.getStart() == 0 &&
           !spans.lookup(slice.getInput()).isWindow &&
           pad.getStart() + shapeOf(slice)[pad.getAxis()] == length;
  }

  /// A value of the full length whose position t holds position `t + shift` of `value`, and
  /// anything where there is no such position. Null if that would look ahead.
  Value align(Value value, Span span, int64_t shift, int depth) {
    auto key = std::tuple(value, span.axis, span.positions, shift);
    if (Value known = aligned.lookup(key))
      return known;
    auto own = spans.find(value);
    Value result;
    if (own == spans.end())
      result = AxisResizer::isUniform(value, span.axis, span.positions)
                   ? AxisResizer(builder, span.positions, length).operand(value, span.axis)
                   : move(value, span, shift);
    else if (own->second.axis != span.axis || own->second.positions != span.positions)
      return nullptr;
    else if (!own->second.isWindow)
      result = shift <= 0 ? move(value, span, shift) : nullptr;
    else if (depth < MaxDepth && ++steps < MaxSteps)
      result = alignWindow(value.getDefiningOp(), span, shift, depth + 1);
    return aligned[key] = result;
  }

  Value move(Value value, Span span, int64_t shift) {
    int64_t run = shapeOf(value)[span.axis] / span.positions;
    int64_t first = std::max<int64_t>(shift, 0), end = std::min(span.positions, length + shift);
    if (first >= end)
      return zeros(value, span);
    Value kept = b.slice(value, span.axis, first * run, (end - first) * run);
    return b.pad(kept, span.axis, (first - shift) * run, length * run);
  }

  Value zeros(Value like, Span span) {
    return b.splat(AxisResizer(builder, span.positions, length).resized(like, span.axis), 0);
  }

  Value alignWindow(Operation *op, Span span, int64_t shift, int depth) {
    if (movedAxis(op) == span.axis) {
      auto slice = dyn_cast<SliceOp>(op);
      if (!slice)
        return alignParts(op, span, shift, depth);
      return align(slice.getInput(), {span.axis, shapeOf(slice.getInput())[span.axis]},
                   shift + slice.getStart(), depth);
    }
    auto cut = cuts.find(op);
    if (cut == cuts.end())
      return nullptr;
    AxisResizer resizer(builder, span.positions, length);
    for (auto [operand, axis] : llvm::zip(op->getOperands(), cut->second.operands)) {
      if (axis == NoAxis)
        continue;
      Value whole = align(operand, {axis, span.positions}, shift, depth);
      if (!whole)
        return nullptr;
      resizer.map(operand, axis, whole);
    }
    return resizer.clone(op, cut->second)->getResult(0);
  }

  /// Picks by the position among the parts of a concat, or between a pad's input and its zeros.
  Value alignParts(Operation *op, Span span, int64_t shift, int depth) {
    auto pad = dyn_cast<PadOp>(op);
    Value result;
    // The position of the result at which the next part begins.
    int64_t start = (pad ? pad.getStart() : 0) - shift;
    auto from = [&](int64_t first, Value part) {
      if (!result || first <= 0)
        return part;
      Value position = b.iota({length}, 0, builder.getI32Type());
      Value late = b.compare(Predicate::Ge, position, b.like(position, static_cast<double>(first)));
      return b.select(b.broadcast(late, shapeOf(part), {span.axis}), part, result);
    };
    if (pad)
      result = zeros(pad, span);
    for (Value part : op->getOperands()) {
      int64_t positions = shapeOf(part)[span.axis];
      if (start < length && start + positions > 0) {
        Value whole = align(part, {span.axis, positions}, -start, depth);
        if (!whole)
          return nullptr;
        result = from(start, whole);
      }
      start += positions;
    }
    return !result || (pad && start < length) ? from(start, zeros(op->getResult(0), span)) : result;
  }

  OpBuilder builder;
  Build b;
  int64_t length = 0;
  int steps = 0;
  DenseMap<Value, Span> spans;
  DenseMap<Operation *, AxisMap> cuts;
  DenseMap<std::tuple<Value, int64_t, int64_t, int64_t>, Value> aligned;
};

} // namespace

void alignWindows(func::FuncOp forward) {
  Aligner aligner(forward);
  for (Operation &op : forward.front())
    aligner.visit(&op);
}

} // namespace nc
