#include "passes/graph/TokenAxes.h"

#include "dialect/ir/Expect.h"

using namespace mlir;

namespace nc {

TokenAxes TokenAxes::before(Value rows) {
  TokenAxes axes;
  for (int64_t axis : llvm::seq(rankOf(rows) - 1))
    if (shapeOf(rows)[axis] > 1)
      axes.insert(axis);
  return axes;
}

static Shape filtered(Sizes list, function_ref<bool(int64_t)> keeps) {
  Shape kept;
  for (int64_t axis : llvm::seq(std::ssize(list)))
    if (keeps(axis))
      kept.push_back(list[axis]);
  return kept;
}

Shape TokenAxes::tokensOf(Sizes list) const {
  return filtered(list, [&](int64_t axis) { return contains(axis); });
}

Shape TokenAxes::rowOf(Sizes list) const {
  return filtered(list, [&](int64_t axis) { return !contains(axis); });
}

Shape TokenAxes::inRow(Sizes axes) const {
  Shape places;
  for (int64_t axis : axes)
    if (!contains(axis))
      places.push_back(inRow(axis));
  return places;
}

static Shape allAxes(Sizes shape) { return llvm::to_vector<6>(llvm::seq(std::ssize(shape))); }

/// Nothing if an axis of `to` holds both tokens and parts of a row.
static std::optional<TokenAxes> reshaped(TokenAxes axes, Sizes from, Sizes to) {
  // Neighbouring axes of one kind make a run, and each axis of `to` must lie within one.
  SmallVector<std::pair<bool, int64_t>> runs;
  for (int64_t axis : llvm::reverse(allAxes(from))) {
    if (from[axis] == 1)
      continue;
    if (runs.empty() || runs.back().first != axes.contains(axis))
      runs.emplace_back(axes.contains(axis), 1);
    runs.back().second *= from[axis];
  }
  TokenAxes result;
  for (int64_t axis : allAxes(to)) {
    if (to[axis] == 1)
      continue;
    auto &[isTokens, left] = runs.back();
    if (left % to[axis] != 0)
      return std::nullopt;
    if (isTokens)
      result.insert(axis);
    if (left /= to[axis]; left == 1)
      runs.pop_back();
  }
  return result;
}

/// `axisOf` gives the axis that a cut has in the tensor of `shape`.
static std::optional<TokenFlow> flowByCuts(Operation *op, TokenAxes axes, Sizes shape,
                                           function_ref<int64_t(const AxisMap &)> axisOf) {
  TokenFlow flow{.operands = SmallVector<TokenAxes, 3>(op->getNumOperands())};
  AxisMap last{Shape(op->getNumOperands(), NoAxis), {NoAxis}};
  for (int64_t axis : axes.tokensOf(allAxes(shape))) {
    std::optional<AxisMap> cut;
    cast<AxisFlowInterface>(op).forEachCut(shape[axis], [&](AxisMap map) {
      if (!cut && axisOf(map) == axis)
        cut = std::move(map);
    });
    if (!cut || cut->results[0] <= std::exchange(last.results[0], cut->results[0]))
      return std::nullopt;
    flow.result.insert(cut->results[0]);
    for (auto [own, along, previous] : llvm::zip(flow.operands, cut->operands, last.operands)) {
      if (along == NoAxis)
        continue;
      if (along <= std::exchange(previous, along))
        return std::nullopt;
      own.insert(along);
    }
  }
  return flow;
}

std::optional<TokenFlow> flowFromOperand(OpOperand &use, TokenAxes axes) {
  Operation *op = use.getOwner();
  if (!isa<ReshapeOp>(op))
    return flowByCuts(op, axes, shapeOf(use.get()),
                      [&](const AxisMap &cut) { return cut.operands[use.getOperandNumber()]; });
  std::optional<TokenAxes> result = reshaped(axes, shapeOf(use.get()), shapeOf(op->getResult(0)));
  return result ? std::optional(TokenFlow{{axes}, *result}) : std::nullopt;
}

std::optional<TokenFlow> flowFromResult(Operation *op, TokenAxes axes) {
  Sizes shape = shapeOf(op->getResult(0));
  if (!isa<ReshapeOp>(op))
    return flowByCuts(op, axes, shape, [](const AxisMap &cut) { return cut.results[0]; });
  std::optional<TokenAxes> operand = reshaped(axes, shape, shapeOf(op->getOperand(0)));
  return operand ? std::optional(TokenFlow{{*operand}, axes}) : std::nullopt;
}

static Shape tokensFirst(TokenAxes axes, Sizes list) {
  return join(axes.tokensOf(list), axes.rowOf(list));
}

Value TokenLayout::toRows(Build &b, Value value, Sizes tokens) const {
  Shape row = axes.rowOf(shapeOf(value));
  value = b.transpose(value, tokensFirst(axes, allAxes(shapeOf(value))));
  for (const TokenSlice &slice : llvm::reverse(slices)) {
    int64_t inner = slice.inner * product(row);
    value = b.reshape(value, {slice.outer, slice.length, inner});
    auto repeat = [&](int64_t position, int64_t count) {
      return b.spread(b.slice(value, 1, position, 1), {slice.outer, count, inner});
    };
    SmallVector<Value> parts{value};
    if (slice.start > 0)
      parts.insert(parts.begin(), repeat(0, slice.start));
    if (int64_t after = slice.size - slice.start - slice.length; after > 0)
      parts.push_back(repeat(slice.length - 1, after));
    value = b.concat(parts, 1);
  }
  return b.reshape(value, join(tokens, row));
}

Value TokenLayout::fromRows(Build &b, Value rows, Sizes shape) const {
  for (const TokenSlice &slice : slices) {
    Shape parts{slice.outer, slice.size, slice.inner * product(axes.rowOf(shape))};
    rows = b.slice(b.reshape(rows, parts), 1, slice.start, slice.length);
  }
  Shape order(shape.size());
  for (auto [place, axis] : llvm::enumerate(tokensFirst(axes, allAxes(shape))))
    order[axis] = static_cast<int64_t>(place);
  return b.transpose(b.reshape(rows, tokensFirst(axes, shape)), order);
}

} // namespace nc
