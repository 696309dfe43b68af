// Each value of the shortened function is the old one without its later positions. What comes from
// the inputs is computed short. What does not, such as a mask or learned positions, is cut where it
// meets a short value. So a causal model gives the numbers that it gave for those positions.
#include "dialect/Attributes.h"
#include "dialect/ir/Build.h"
#include "passes/Passes.h"
#include "passes/batch/Axes.h"
#include "passes/graph/FoldConstants.h"
#include "passes/graph/Folds.h"
#include "passes/graph/Simplify.h"

#include <map>

using namespace mlir;

namespace nc {
#define GEN_PASS_DEF_SHORTENROWS
#include "passes/Passes.h.inc"

namespace {

/// An axis that is `outer` runs of positions, with `inner` elements for each. [batch, time]
/// flattened has an `outer` of batch. Zeros stand for an axis that time does not run along.
struct Run {
  int64_t outer = 0, inner = 0;
  explicit operator bool() const { return inner != 0; }
  auto operator<=>(const Run &) const = default;
};
constexpr Run Plain{1, 1};

/// One for each axis of a value.
using Layout = std::vector<Run>;

bool hasTime(const Layout &layout) {
  return llvm::any_of(layout, [](Run run) { return bool(run); });
}

LogicalResult refuse(Operation *op, const Twine &why) {
  return emitError(op->getLoc(), "cannot shorten the rows: ") << op->getName() << " " << why;
}

/// Where time lies once `from` is reshaped to `to`. Nothing if the reshape splits it.
std::optional<Layout> reshaped(const Layout &layout, ArrayRef<int64_t> from, ArrayRef<int64_t> to) {
  Layout result(to.size());
  for (auto [i, run] : llvm::enumerate(layout)) {
    if (!run)
      continue;
    int64_t before = product(from.take_front(i)) * run.outer;
    int64_t after = product(from.drop_front(i + 1)) * run.inner;
    auto holds = [&](size_t j) {
      return to[j] > 1 && before % product(to.take_front(j)) == 0 &&
             after % product(to.drop_front(j + 1)) == 0;
    };
    size_t j = 0;
    while (j < to.size() && !holds(j))
      ++j;
    if (j == to.size() || result[j])
      return std::nullopt;
    result[j] = {before / product(to.take_front(j)), after / product(to.drop_front(j + 1))};
  }
  return result;
}

/// Along the queries or along the keys. RoPE's tables run along both.
std::optional<AxisMap> cutAttention(AttentionOp op, unsigned operand, int64_t axis) {
  size_t firstCapture = 3 + op.getTables().size();
  bool isCapture = operand >= firstCapture, isTable = operand >= 3 && !isCapture;
  bool ofQueries = isCapture ? axis == 2 : isTable ? axis == 0 : operand == 0 && axis == 1;
  bool ofKeys = isCapture ? axis == 3 : isTable ? axis == 0 : operand > 0 && axis == 1;
  if (op.getLive() || (!ofQueries && !ofKeys))
    return std::nullopt;
  Shape operands{ofQueries ? 1 : NoAxis, ofKeys ? 1 : NoAxis, ofKeys ? 1 : NoAxis};
  operands.resize(firstCapture, 0);
  int64_t along = ofQueries ? 2 : 3;
  for (Value capture : op.getCaptures())
    operands.push_back(shapeOf(capture)[along] > 1 ? along : NoAxis);
  return AxisMap{operands, ofQueries ? Shape{1, 2} : Shape{NoAxis, NoAxis}};
}

/// The axis along which `op` reads other positions than its own, where shortening is still exact.
std::optional<AxisMap> cutAlongTime(Operation *op, unsigned operand, int64_t axis) {
  Shape operands(op->getNumOperands(), NoAxis);
  auto through = [&](bool holds) -> std::optional<AxisMap> {
    operands[operand] = axis;
    return holds ? std::optional(AxisMap{operands, {axis}}) : std::nullopt;
  };
  if (auto attention = dyn_cast<AttentionOp>(op))
    return cutAttention(attention, operand, axis);
  if (isa<RopeOp>(op) && axis == (operand == 0 ? 1 : 0))
    return AxisMap{{1, 0, 0}, {1}};
  if (isa<SoftmaxOp, ShiftOp, SliceOp, PadOp>(op))
    return through(true);
  if (auto cumsum = dyn_cast<CumsumOp>(op))
    return through(!cumsum.getReverse());
  // Padding after the row, as in labels that are moved one to the left, follows its new end.
  if (isa<ConcatOp>(op))
    return through(llvm::all_of(op->getOperands().drop_front(operand + 1),
                                [](Value part) { return splatValue(stripViews(part)); }));
  if (isa<ReduceOp>(op))
    return AxisMap{{axis}, {NoAxis}};
  return std::nullopt;
}

/// A roll whose first position is then overwritten reads the end of the row only in name.
void dropOverwritten(Block &block) {
  for (auto slice : block.getOps<SliceOp>()) {
    OpBuilder builder(slice);
    Build build(builder, slice.getLoc());
    if (Value part = slice.getInput().getDefiningOp<ConcatOp>() ? fold(build, slice) : nullptr)
      slice.replaceAllUsesWith(part);
  }
  eraseUnused(block);
}

/// How a value without a time axis grows with the rows: a sum over them has power 1, and a mean 0.
struct Growth {
  int power = 0;
  /// For a plain sum, how many terms it had and has. A constant of the first size makes it a mean.
  int64_t terms = 0;
  int64_t termsLeft = 0;
};

struct Shortened {
  func::FuncOp function;
  SmallVector<Layout> results;
};

class Shortener;

/// The walk over one function.
class FunctionShortener {
public:
  FunctionShortener(Shortener &owner, Block &body, int64_t context, int64_t length)
      : owner(owner), builder(OpBuilder::atBlockEnd(&body)), context(context), length(length) {}

  /// The first `unread` results may depend on the length.
  FailureOr<SmallVector<Layout>> run(Block &original, ArrayRef<Layout> arguments, size_t unread) {
    for (auto [argument, layout] : llvm::zip(original.getArguments(), arguments))
      record(argument, layout,
             builder.getBlock()->addArgument(typeFor(argument, layout), argument.getLoc()));
    for (Operation &op : original)
      if (failed(shorten(&op)))
        return failure();
    for (Value result : original.getTerminator()->getOperands().drop_front(unread))
      if (growths.lookup(result).power != 0)
        return refuse(result.getDefiningOp(), "depends on their length; divide a sum over the rows "
                                              "by a count of its terms");
    return layoutsOf(original.getTerminator()->getOperands());
  }

private:
  LogicalResult shorten(Operation *op);
  LogicalResult follow(Operation *op, SmallVector<Layout> &operands, SmallVector<Layout> &results);
  void followGrowth(Operation *op, ArrayRef<Layout> operands, Operation *copy);
  Value fit(Value value, const Layout &layout, int depth = 0);
  Value rebuild(Value value, const Layout &layout, int depth);
  Value cut(Value value, const Layout &layout);

  SmallVector<Layout> layoutsOf(ValueRange values) const {
    return llvm::map_to_vector(values, [&](Value value) { return layouts.at(value); });
  }

  void record(Value value, const Layout &layout, Value counterpart) {
    layouts[value] = layout;
    counterparts[{value.getAsOpaquePointer(), layout}] = counterpart;
  }

  Shape shapeFor(Value value, const Layout &layout) const {
    Shape shape(shapeOf(value));
    for (auto [size, run] : llvm::zip(shape, layout))
      size -= run.outer * run.inner * (context - length);
    return shape;
  }

  RankedTensorType typeFor(Value value, const Layout &layout) const {
    return typeOf(value).clone(shapeFor(value, layout));
  }

  Operation *clone(Operation *op, ArrayRef<Layout> operands, ArrayRef<Layout> results, int depth) {
    SmallVector<Value> fitted;
    for (auto [operand, layout] : llvm::zip(op->getOperands(), operands))
      fitted.push_back(fit(operand, layout, depth));
    Operation *copy = builder.clone(*op);
    copy->setOperands(fitted);
    for (auto [old, fresh, layout] : llvm::zip(op->getResults(), copy->getResults(), results))
      fresh.setType(typeFor(old, layout));
    return copy;
  }

  Shortener &owner;
  OpBuilder builder;
  int64_t context, length;
  /// Where the inputs' time axis has reached each value.
  llvm::DenseMap<Value, Layout> layouts;
  llvm::DenseMap<Value, Growth> growths;
  std::map<std::pair<void *, Layout>, Value> counterparts;
};

class Shortener {
public:
  Shortener(ModuleOp module, int64_t length) : symbols(module), module(module), length(length) {}

  LogicalResult run() {
    foldConstants(module);
    for (auto function : module.getOps<func::FuncOp>())
      dropOverwritten(function.front());
    SmallVector<std::pair<func::FuncOp, func::FuncOp>> entries;
    bool found = false;
    for (auto entry : llvm::to_vector(module.getOps<func::FuncOp>())) {
      SmallVector<Layout> arguments;
      FailureOr<int64_t> context = entry.isPublic() ? readInputs(entry, arguments) : 0;
      if (failed(context))
        return failure();
      found |= *context > 0;
      if (*context <= length)
        continue;
      FailureOr<Shortened> shortened = shorten(entry, arguments, *context);
      if (failed(shortened))
        return failure();
      entries.emplace_back(entry, shortened->function);
    }
    if (!found)
      return emitError(module.getLoc(), "no input has nc.time_axis, so no row can be shortened");
    for (auto [entry, copy] : entries) {
      entry.setType(copy.getFunctionType());
      entry.getBody().takeBody(copy.getBody());
      symbols.erase(copy);
    }
    return success();
  }

  /// A private copy of the function.
  FailureOr<Shortened> shorten(func::FuncOp original, ArrayRef<Layout> arguments, int64_t context,
                               size_t unread = 0) {
    func::FuncOp function = original.cloneWithoutRegions();
    function.setPrivate();
    symbols.insert(function, original->getIterator());
    Block &body = function.getBody().emplaceBlock();
    auto results =
        FunctionShortener(*this, body, context, length).run(original.front(), arguments, unread);
    if (failed(results))
      return failure();
    function.setType(FunctionType::get(module.getContext(), body.getArgumentTypes(),
                                       body.getTerminator()->getOperandTypes()));
    eraseUnused(body);
    return Shortened{function, *results};
  }

  SymbolTable symbols;

private:
  /// Gives the entry's context, or 0 if it takes no rows.
  FailureOr<int64_t> readInputs(func::FuncOp entry, SmallVector<Layout> &arguments) const {
    int64_t context = 0;
    for (BlockArgument argument : entry.getArguments()) {
      unsigned index = argument.getArgNumber();
      Layout &layout = arguments.emplace_back(rankOf(argument));
      auto stated = entry.getArgAttrOfType<IntegerAttr>(index, attr::TimeAxis);
      auto name = entry.getArgAttrOfType<StringAttr>(index, attr::Name);
      // Training takes these two as [batch, time], whether they say so or not.
      if (!stated && !(name && (name == "tokens" || name == "targets") && layout.size() == 2))
        continue;
      int64_t axis = stated ? stated.getInt() : 1;
      if (context != 0 && context != shapeOf(argument)[axis])
        return refuse(entry, "has inputs of different lengths");
      context = shapeOf(argument)[axis];
      layout[axis] = Plain;
    }
    if (context != 0 && context < length)
      return emitError(entry.getLoc(), "rows of ")
             << length << " are longer than the model's context, " << context;
    return context;
  }

  ModuleOp module;
  int64_t length;
};

LogicalResult FunctionShortener::shorten(Operation *op) {
  SmallVector<Layout> operands = layoutsOf(op->getOperands());
  auto results = llvm::map_to_vector(op->getResults(), [](Value v) { return Layout(rankOf(v)); });
  func::FuncOp callee;
  if (auto grad = dyn_cast<GradOp>(op); grad && llvm::any_of(operands, hasTime)) {
    // A sum's gradient by each position is the same at any length.
    bool isPerPosition =
        op->getResult(0).use_empty() &&
        llvm::all_of(grad.getWrt(), [&](int64_t i) { return hasTime(operands[i]); });
    FailureOr<Shortened> shortened =
        owner.shorten(owner.symbols.lookup<func::FuncOp>(grad.getCallee()), operands, context,
                      isPerPosition ? 1 : 0);
    if (failed(shortened))
      return failure();
    callee = shortened->function;
    results = shortened->results;
    for (int64_t argument : grad.getWrt())
      results.push_back(operands[argument]);
  } else if (!isa<func::ReturnOp>(op) && failed(follow(op, operands, results))) {
    return failure();
  }
  auto isEmpty = [&](Value value, const Layout &layout) {
    return llvm::any_of(shapeFor(value, layout), [](int64_t size) { return size < 1; });
  };
  // A delay by a whole row or more leaves only its zeros.
  if (isa<SliceOp>(op) && isEmpty(op->getResult(0), results[0]) &&
      llvm::all_of(op->getUsers(), llvm::IsaPred<PadOp>)) {
    layouts[op->getResult(0)] = results[0];
    return success();
  }
  for (auto [result, layout] : llvm::zip(op->getResults(), results))
    if (isEmpty(result, layout))
      return refuse(op, "needs longer ones");
  if (auto pad = dyn_cast<PadOp>(op); pad && isEmpty(pad.getInput(), operands[0])) {
    record(pad, results[0], Build(builder, pad.getLoc()).splat(typeFor(pad, results[0]), 0));
    return success();
  }

  Operation *copy = clone(op, operands, results, 0);
  for (auto [old, fresh, layout] : llvm::zip(op->getResults(), copy->getResults(), results))
    record(old, layout, fresh);
  if (callee)
    cast<GradOp>(copy).setCallee(callee.getName());
  else if (op->getNumResults() > 0)
    followGrowth(op, operands, copy);
  return success();
}

/// Spreads each time axis of an operand to the other operands and the results.
LogicalResult FunctionShortener::follow(Operation *op, SmallVector<Layout> &operands,
                                        SmallVector<Layout> &results) {
  if (isa<ReshapeOp>(op)) {
    auto layout = reshaped(operands[0], shapeOf(op->getOperand(0)), shapeOf(op->getResult(0)));
    if (!layout)
      return refuse(op, "splits the positions");
    results[0] = *layout;
    return success();
  }
  for (auto [index, layout] : llvm::enumerate(layoutsOf(op->getOperands()))) {
    for (auto [position, run] : llvm::enumerate(layout)) {
      auto axis = static_cast<int64_t>(position);
      if (!run)
        continue;
      std::optional<AxisMap> map = cutByOperand(op, index, axis, context);
      if (!map && (run == Plain || isa<ReduceOp>(op)))
        map = cutAlongTime(op, index, axis);
      if (!map)
        return refuse(op, "mixes positions in a way that depends on their number");
      // A slice of the first positions stays as it is.
      if (auto slice = dyn_cast<SliceOp>(op); slice && std::cmp_equal(slice.getAxis(), axis)) {
        int64_t end = static_cast<int64_t>(slice.getStart()) + shapeOf(slice)[axis];
        if (end < context && end <= shapeFor(slice.getInput(), layout)[axis])
          continue;
      }
      for (auto [all, axes] : {std::pair(&operands, &map->operands), {&results, &map->results}}) {
        for (auto [each, along] : llvm::zip(*all, *axes)) {
          if (along != NoAxis && each[along] && each[along] != run)
            return refuse(op, "pairs positions that are laid out differently");
          if (along != NoAxis)
            each[along] = run;
        }
      }
    }
  }
  return success();
}

/// Tracks sums over the rows, and gives a mean whose divisor is a constant the new count.
void FunctionShortener::followGrowth(Operation *op, ArrayRef<Layout> operands, Operation *copy) {
  Value result = op->getResult(0);
  auto all = llvm::map_to_vector(op->getOperands(), [&](Value v) { return growths.lookup(v); });
  auto *grown = llvm::find_if(all, [](Growth each) { return each.power != 0; });
  Growth growth{grown == all.end() ? 0 : grown->power};
  if (isa<MulOp, DivOp, MatmulOp>(op))
    growth.power = all[0].power + (isa<DivOp>(op) ? -all[1].power : all[1].power);
  auto reduce = dyn_cast<ReduceOp>(op);
  bool sums =
      reduce ? reduce.getKind() == Reduction::Sum : isa<MatmulOp, ScatterAddOp, ScatterOp>(op);
  bool endsTime = sums && llvm::any_of(operands, hasTime) && !hasTime(layouts.at(result));
  growth.power += endsTime;
  if (reduce && sums) {
    auto countOf = [](Operation *sum) {
      return product(shapeOf(sum->getOperand(0))) / product(shapeOf(sum->getResult(0)));
    };
    Growth before = endsTime && all[0].power == 0 ? Growth{0, 1, 1} : all[0];
    growth.terms = before.terms * countOf(op);
    growth.termsLeft = before.termsLeft * countOf(copy);
  } else if (isa<NegOp, ReshapeOp, ConvertOp>(op)) {
    growth = all[0];
  }

  for (unsigned sum = 0; sum < (isa<MulOp>(op) ? 2U : isa<DivOp>(op) ? 1U : 0U); ++sum) {
    std::optional<double> factor = splatValue(stripViews(op->getOperand(1 - sum)));
    auto terms = static_cast<double>(all[sum].terms);
    if (!factor || terms == 0 || !typeOf(result).getElementType().isF32())
      continue;
    double share = std::abs(isa<DivOp>(op) ? terms / *factor : terms * *factor);
    if (std::abs(share - 1) > 1e-5)
      continue;
    double ratio = terms / static_cast<double>(all[sum].termsLeft);
    record(result, layouts.at(result), Build(builder, op->getLoc()).mul(copy->getResult(0), ratio));
    growth = {};
  }
  if (growth.power != 0)
    for (Value each : op->getResults())
      growths[each] = growth;
}

/// The value with time along these axes, which include those where it has reached it already.
Value FunctionShortener::fit(Value value, const Layout &layout, int depth) {
  std::pair key(value.getAsOpaquePointer(), layout);
  if (auto known = counterparts.find(key); known != counterparts.end())
    return known->second;
  // Rules find a mask or a table only if no slice stands between it and its use.
  constexpr int MaxDepth = 32;
  Value fitted = depth < MaxDepth ? rebuild(value, layout, depth + 1) : nullptr;
  return counterparts[key] = fitted ? fitted : cut(value, layout);
}

/// Builds a view or a pointwise op again from shorter operands. Null for any other op.
Value FunctionShortener::rebuild(Value value, const Layout &layout, int depth) {
  Operation *op = value.getDefiningOp();
  if (!op || growths.contains(value))
    return nullptr;
  if (std::optional<double> number = splatValue(value); number && isa<ConstantOp>(op))
    return Build(builder, op->getLoc()).splat(typeFor(value, layout), *number);
  SmallVector<Layout> operands = layoutsOf(op->getOperands());
  if (isa<ReshapeOp>(op)) {
    auto source = reshaped(layout, shapeOf(value), shapeOf(op->getOperand(0)));
    if (!source)
      return nullptr;
    operands[0] = *source;
  } else if (auto iota = dyn_cast<IotaOp>(op)) {
    if (layout[iota.getAxis()].outer > 1)
      return nullptr;
  } else if (isa<RandomOp>(op)) {
    // Fewer numbers are drawn, and so other ones.
  } else if (op->hasTrait<Pointwise>() || isa<BroadcastOp, TransposeOp>(op)) {
    // A mean that was given its new count is no longer this op alone.
    if (llvm::any_of(op->getOperands(), [&](Value operand) { return growths.contains(operand); }))
      return nullptr;
    for (auto [axis, run] : llvm::enumerate(layout)) {
      if (!run)
        continue;
      std::optional<AxisMap> map = cutByResult(value, static_cast<int64_t>(axis), context);
      if (!map)
        return nullptr;
      for (auto [each, along] : llvm::zip(operands, map->operands))
        if (along != NoAxis)
          each[along] = run;
    }
  } else {
    return nullptr;
  }
  return clone(op, operands, {layout}, depth)->getResult(0);
}

Value FunctionShortener::cut(Value value, const Layout &layout) {
  const Layout &own = layouts.at(value);
  Value result = counterparts.at({value.getAsOpaquePointer(), own});
  Build build(builder, value.getLoc());
  for (auto [position, run] : llvm::enumerate(layout)) {
    if (!run || own[position])
      continue;
    auto axis = static_cast<int64_t>(position);
    Shape shape(shapeOf(result)), runs = shape;
    if (run.outer > 1) {
      runs[axis] /= run.outer;
      runs.insert(runs.begin() + axis, run.outer);
    }
    shape[axis] = shapeFor(value, layout)[axis];
    result = build.slice(build.reshape(result, runs), axis + (run.outer > 1), 0,
                         shape[axis] / run.outer);
    result = build.reshape(result, shape);
  }
  return result;
}

struct ShortenRows : impl::ShortenRowsBase<ShortenRows> {
  using Base::Base;

  void runOnOperation() override {
    if (length < 1) {
      emitError(getOperation().getLoc(), "the length must be at least 1");
      signalPassFailure();
    } else if (failed(Shortener(getOperation(), length).run())) {
      signalPassFailure();
    }
  }
};

} // namespace
} // namespace nc
