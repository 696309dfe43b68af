// Brings the many spellings of a loss to the few that fuse well.
#include "dialect/Attributes.h"
#include "dialect/analysis/Bounds.h"
#include "dialect/ir/LinearLoss.h"
#include "dialect/ir/Rows.h"
#include "passes/graph/RaiseLoss.h"
#include "passes/graph/Simplify.h"

#include <cmath>

using namespace mlir;

namespace nc {

Readers::Readers(MatmulOp product) {
  constexpr size_t MostOps = 128;
  ArrayRef<int64_t> weight = shapeOf(product.getRhs());
  if (weight.size() != 2 || weight[1] == 1 || sizeOf(product) == weight[1])
    return;
  ops.insert(product);
  for (size_t next = 0; next < ops.size() && ops.size() < MostOps; ++next)
    for (Operation *user : ops[next]->getUsers())
      if (isRowOp(user) || isa<GatherOp>(user))
        ops.insert(user);
  hasManyClasses = weight[1] >= 1024 && weight[1] > 4 * weight[0];
  hasLogSoftmax =
      llvm::any_of(ops, llvm::IsaPred<LogOp>) && llvm::any_of(ops, [](Operation *op) {
        return isa<SoftmaxOp>(op) || (isa<ReduceOp>(op) && Term(op->getOperand(0)).as<ExpOp>());
      });
}

bool isLinear(Operation *op, function_ref<bool(Value)> varies) {
  if (isa<MulOp>(op))
    return !llvm::all_of(op->getOperands(), varies);
  if (isa<DivOp, SelectOp>(op))
    return !varies(op->getOperand(isa<DivOp>(op) ? 1 : 0));
  return movesElements(op) || isa<NegOp, AddOp, SubOp, ConvertOp, AndOp, StopGradientOp>(op);
}

//===--- Picks ---===//

namespace {

/// From `low` to `high`, both included.
struct Interval {
  double low = -INFINITY;
  double high = INFINITY;

  Interval hull(Interval other) const {
    return {std::min(low, other.low), std::max(high, other.high)};
  }
};

} // namespace

static Interval intervalOf(Value x, int depth);

/// The runtime checks the `nc.range` of an entry. Callers decide the rest.
static Interval intervalOf(BlockArgument argument, int depth) {
  auto function = dyn_cast<func::FuncOp>(argument.getOwner()->getParentOp());
  if (!function)
    return {};
  Interval interval{INFINITY, -INFINITY};
  if (function.isPublic()) {
    auto range = function.getArgAttrOfType<DenseI64ArrayAttr>(argument.getArgNumber(), attr::Range);
    if (!range)
      return {};
    interval = {static_cast<double>(range[0]), static_cast<double>(range[1] - 1)};
  }
  std::optional<SymbolTable::UseRange> uses = function.getSymbolUses(function->getParentOp());
  if (!uses)
    return {};
  for (const SymbolTable::SymbolUse &use : *uses)
    interval = interval.hull(intervalOf(use.getUser()->getOperand(argument.getArgNumber()), depth));
  return interval;
}

static Interval intervalOf(Value x, int depth) {
  x = stripViews(x);
  if (std::optional<double> number = splatValue(x))
    return {*number, *number};
  if (depth == 0)
    return {};
  Operation *op = x.getDefiningOp();
  if (!op)
    return intervalOf(cast<BlockArgument>(x), depth - 1);
  if (!isa<MaxOp, MinOp, SelectOp>(op))
    return {};
  Interval a = intervalOf(op->getOperands().drop_back().back(), depth - 1);
  Interval b = intervalOf(op->getOperands().back(), depth - 1);
  if (isa<MaxOp>(op))
    return {std::max(a.low, b.low), std::max(a.high, b.high)};
  return isa<MinOp>(op) ? Interval{std::min(a.low, b.low), std::min(a.high, b.high)} : a.hull(b);
}

/// The distance from each element of `term` to the next, if it counts up from 0.
static std::optional<int64_t> stepOf(const Term &term) {
  Scaled scaled = stripScales(term);
  auto iota = scaled.term.as<IotaOp>();
  if (!iota || !scaled.term.inOrder() || shapeOf(iota)[iota.getAxis()] != term.size() ||
      std::abs(scaled.factor) > INT32_MAX)
    return std::nullopt;
  return static_cast<int64_t>(scaled.factor);
}

static Value pick(Build &b, Value values, Value indices, int64_t axis) {
  ArrayRef<int64_t> shape = shapeOf(values);
  Value isTarget = b.compare(Predicate::Eq, b.iota(shape, axis, b.builder.getI32Type()),
                             b.spread(indices, shape));
  return b.reduce(Reduction::Sum, orZero(b, isTarget, values), {axis});
}

/// `flat[row * classes + target]`, where no target can reach into another row.
static void spellPick(GatherOp op) {
  constexpr int MostDepth = 6;
  Term ids(op.getIds());
  int64_t rows = ids.size(), classes = sizeOf(op.getTable()) / rows;
  if (sizeOf(op) != rows || rows * classes != sizeOf(op.getTable()) || rows * classes > INT32_MAX ||
      !ids.as<AddOp>())
    return;
  for (unsigned side : {0, 1}) {
    if (stepOf(ids.operand(side)) != classes)
      continue;
    Term targets = ids.operand(1 - side);
    if (auto [low, high] = intervalOf(targets.value(), MostDepth);
        low >= 0 && high < static_cast<double>(classes))
      return replaceWith(op, [&](Build &b) {
        return pick(b, b.reshape(op.getTable(), {rows, classes}), targets.build(b, {rows, 1}), 1);
      });
  }
}

static void spellPick(TakeOp op) {
  int64_t axis = op.getAxis();
  if (shapeOf(op)[axis] != 1)
    return;
  replaceWith(op, [&](Build &b) {
    Value indices = op.getIndices();
    Value last = b.like(indices, static_cast<double>(shapeOf(op.getInput())[axis] - 1));
    Value clamped = b.op<MinOp>(b.op<MaxOp>(indices, b.like(indices, 0)), last);
    return pick(b, op.getInput(), clamped, axis);
  });
}

bool spellPicksAsSums(Block &block) {
  bool changed = false;
  for (MatmulOp product : block.getOps<MatmulOp>()) {
    Readers readers(product);
    if (!readers.suggestLoss())
      continue;
    for (Operation *op : readers.ops) {
      if (!isa<TakeOp, GatherOp>(op) || op->use_empty() ||
          !typeOf(op->getResult(0)).getElementType().isF32() ||
          !readers.ops.contains(op->getOperand(0).getDefiningOp()))
        continue;
      if (auto take = dyn_cast<TakeOp>(op))
        spellPick(take);
      else
        spellPick(cast<GatherOp>(op));
      changed |= op->use_empty();
    }
  }
  return changed;
}

//===--- Softmaxes ---===//

namespace {

/// The steps of a softmax over rows of `width`.
struct Softmax {
  Softmax(Build &b, const Term &x, int64_t width, bool bounded) : b(b) {
    shifted = x.build(b, x.size() == width ? Shape{width} : Shape{x.size() / width, width});
    if (!bounded) {
      Value most = maxLast(b, shifted);
      Value isFinite = b.compare(Predicate::Lt, b.op<AbsOp>(most), b.like(most, INFINITY));
      shift = b.op<StopGradientOp>(orZero(b, isFinite, most));
      shifted = subtractFromRows(b, shifted, shift);
    }
    powers = b.op<ExpOp>(shifted);
    sum = b.sumLast(powers);
  }

  Value shares() const { return scaleRows(b, powers, reciprocal(b, sum)); }
  Value logs() const { return subtractFromRows(b, shifted, b.op<LogOp>(sum)); }
  Value logSumExp() const {
    Value log = b.op<LogOp>(sum);
    return shift ? b.add(log, shift) : log;
  }

  Build &b;
  Value shift, shifted, powers, sum;
};

} // namespace

void shareSoftmaxes(LinearLossOp loss, const Rules &rules) {
  Block &body = loss.getBody().front();
  simplify(body);
  Bounds bounds(loss.getBody(), std::nullopt);
  llvm::SmallSetVector<int64_t, 2> widths;
  for (Operation &op : body)
    if (isa<ReduceOp, SoftmaxOp>(op) && rankOf(op.getOperand(0)) > 0)
      widths.insert(shapeOf(op.getOperand(0)).back());

  auto respell = [&](Operation *op, int64_t width) {
    auto replace = [&](const Term &x, Value (Softmax::*part)() const) {
      bool bounded = rules.enabled("bounded-loss") && bounds.of(x.value()) <= SafeExponent;
      replaceWith(op, [&](Build &b) { return (Softmax(b, x, width, bounded).*part)(); });
    };
    Term term(op->getResult(0));
    if (isa<SoftmaxOp>(op) && term.keepsRows(width))
      replace(term.operand(0), &Softmax::shares);
    else if (std::optional<Term> x = logSoftmaxOf(term, width))
      replace(*x, &Softmax::logs);
    else if (x = logSumExpOf(term, width, 1); x && withoutRowMax(*x, width) == *x)
      replace(*x, &Softmax::logSumExp);
  };
  // From the last op back, as the spelling of each form holds those of smaller ones.
  for (Operation *op :
       llvm::to_vector(llvm::make_pointer_range(llvm::drop_begin(llvm::reverse(body))))) {
    for (int64_t width : widths)
      if (!op->use_empty() && isa<SoftmaxOp, SubOp, AddOp, LogOp>(op))
        respell(op, width);
    if (op->use_empty())
      op->erase();
  }
  simplify(body);
}

} // namespace nc
