// The pass nc-fold-constants. Pointwise ops and views over iotas are already what later passes
// want, and are never worked out for their own sake, so a mask costs nothing at any length.
#include "passes/graph/FoldConstants.h"

#include "dialect/ir/Verify.h"
#include "passes/Passes.h"
#include "passes/graph/FixedValues.h"
#include "passes/graph/Simplify.h"

using namespace mlir;

namespace nc {

#define GEN_PASS_DEF_FOLDCONSTANTSPASS
#include "passes/Passes.h.inc"

/// A shorter list of numbers is no larger than its formula.
static constexpr int64_t ShortestFormula = 9;
/// The most ops that are built again for one slice.
static constexpr int MaxSliced = 64;

/// The rows of `table` that `ids` names, as views of it. Null unless each axis of the ids is one
/// digit of the row's number, as in `row * length + position`.
static Value viewRows(Build &b, Value table, const Affine &ids, ArrayRef<int64_t> idShape) {
  Shape varying;
  for (auto [axis, slope] : llvm::enumerate(ids.slopes))
    if (slope != 0)
      varying.push_back(static_cast<int64_t>(axis));
  Shape digits = varying;
  llvm::sort(digits, [&](int64_t x, int64_t y) { return ids.slopes[x] > ids.slopes[y]; });

  Shape radices, starts, lengths;
  int64_t rows = shapeOf(table)[0], first = ids.constant;
  if (first < 0 || first >= rows || std::ssize(digits) + 2 > MaxRank)
    return nullptr;
  for (int64_t axis : digits) {
    int64_t slope = ids.slopes[axis];
    if (slope < 0 || rows % slope != 0 || first / slope + idShape[axis] > rows / slope)
      return nullptr;
    radices.push_back(rows / slope);
    starts.push_back(first / slope);
    lengths.push_back(idShape[axis]);
    rows = slope;
    first %= slope;
  }
  Shape order;
  for (int64_t axis : varying)
    order.push_back(llvm::find(digits, axis) - digits.begin());
  if (rows > 1) {
    order.push_back(std::ssize(radices));
    radices.push_back(rows);
    starts.push_back(first);
    lengths.push_back(1);
  }
  ArrayRef<int64_t> row = shapeOf(table).drop_front();
  if (!row.empty()) {
    order.push_back(std::ssize(radices));
    radices.push_back(product(row));
  }

  Value x = b.reshape(table, radices);
  for (auto [axis, start, length] : llvm::enumerate(starts, lengths))
    x = b.slice(x, static_cast<int64_t>(axis), start, length);
  Shape small, whole(idShape);
  for (auto [size, slope] : llvm::zip(idShape, ids.slopes))
    small.push_back(slope == 0 ? 1 : size);
  llvm::append_range(small, row);
  llvm::append_range(whole, row);
  return b.spread(b.reshape(b.transpose(x, order), small), whole);
}

/// What `take` gives, as a view. Null unless its indices are one number, or count along its axis.
static Value viewRange(Build &b, TakeOp take, Affine indices) {
  int64_t axis = take.getAxis(), step = std::exchange(indices.slopes[axis], 0);
  int64_t length = step == 0 ? 1 : shapeOf(take)[axis];
  if ((step != 0 && step != 1) || llvm::any_of(indices.slopes, std::identity()) ||
      indices.constant < 0 || indices.constant + length > shapeOf(take.getInput())[axis])
    return nullptr;
  return b.spread(b.slice(take.getInput(), axis, indices.constant, length), shapeOf(take));
}

namespace {

/// Builds a range of one axis of iota arithmetic as smaller arithmetic.
class Slicer {
public:
  explicit Slicer(Build &b) : b(b) {}

  /// Null if anything else stands behind `value`.
  Value slice(Value value, int64_t axis, int64_t start, int64_t length) {
    auto key = std::tuple(value, axis, start, length);
    if (Value known = done.lookup(key))
      return known;
    Shape shape(shapeOf(value));
    int64_t whole = std::exchange(shape[axis], length);
    RankedTensorType type = typeOf(value).clone(shape);
    Operation *op = value.getDefiningOp();
    if (std::optional<double> number = splatValue(value))
      return b.splat(type, *number);
    if (auto iota = dyn_cast<IotaOp>(op); iota && iota.getAxis() == axis) {
      Value first = b.iota(shape, axis, type.getElementType());
      return start == 0 ? first : b.add(first, static_cast<double>(start));
    }
    // What is expensive goes into a table, slices and all.
    if (++visits > MaxSliced || costOf(op) == Cost::Expensive ||
        !(isPointwise(op) || isView(op) || isa<IotaOp>(op)))
      return nullptr;
    std::optional<AxisMap> cut;
    cast<AxisFlowInterface>(op).forEachCut(whole, [&](AxisMap map) {
      if (!cut && map.results[0] == axis)
        cut = std::move(map);
    });
    if (!cut)
      return nullptr;
    SmallVector<Value> operands(op->getOperands());
    for (auto [operand, own] : llvm::zip(operands, cut->operands)) {
      int64_t run = own == NoAxis ? 0 : shapeOf(operand)[own] / whole;
      if (run != 0 && !(operand = slice(operand, own, start * run, length * run)))
        return nullptr;
    }
    Operation *copy = b.builder.clone(*op);
    copy->setOperands(operands);
    copy->getResult(0).setType(type);
    return done[key] = copy->getResult(0);
  }

private:
  Build &b;
  DenseMap<std::tuple<Value, int64_t, int64_t, int64_t>, Value> done;
  int visits = 0;
};

class Folder {
public:
  void run(Block &block) {
    for (Operation &op : block) {
      fixed.visit(&op);
      if (op.getNumResults() != 1 || op.use_empty())
        continue;
      Operation *previous = op.getPrevNode();
      OpBuilder builder(&op);
      Build b(builder, op.getLoc());
      if (Value folded = fold(b, &op))
        op.getResult(0).replaceAllUsesWith(folded);
      for (Operation *made = previous ? previous->getNextNode() : &block.front(); made != &op;
           made = made->getNextNode()) {
        made->setDiscardableAttrs(op.getRawDictionaryAttrs());
        fixed.visit(made);
        changed = true;
      }
      changed |= op.use_empty();
    }
    if (changed)
      eraseUnused(block);
  }

private:
  Value fold(Build &b, Operation *op) {
    Value result = op->getResult(0);
    if (auto slice = dyn_cast<SliceOp>(op); slice && fixed.contains(result))
      return Slicer(b).slice(slice.getInput(), slice.getAxis(), slice.getStart(),
                             shapeOf(slice)[slice.getAxis()]);
    bool isOpaque = !isPointwise(op) && !isView(op) && !isa<IotaOp>(op) && !splatValue(result);
    if (isOpaque && !countsCopies(op))
      if (const Compact *numbers = fixed.numbersOf(result))
        if (Value folded = replaceByNumbers(b, op, *numbers))
          return folded;
    if (auto gather = dyn_cast<GatherOp>(op))
      if (std::optional<Affine> ids = fixed.affineOf(gather.getIds()))
        return viewRows(b, gather.getTable(), *ids, shapeOf(gather.getIds()));
    if (auto take = dyn_cast<TakeOp>(op))
      if (std::optional<Affine> indices = fixed.affineOf(take.getIndices()))
        return viewRange(b, take, *indices);
    return nullptr;
  }

  /// Such a sum may count the rows of the batch, which nc-resize-batch must see.
  bool countsCopies(Operation *op) {
    auto sum = dyn_cast<ReduceOp>(op);
    if (!sum || sum.getKind() != Reduction::Sum)
      return false;
    const Compact *terms = fixed.numbersOf(sum.getInput());
    return terms &&
           llvm::any_of(sum.getAxes(), [&](int64_t axis) { return terms->shape[axis] == 1; });
  }

  Value replaceByNumbers(Build &b, Operation *op, const Compact &numbers) {
    RankedTensorType type = typeOf(op->getResult(0));
    auto [known, isNew] = formulas.try_emplace(&numbers);
    if (isNew && (!isa<ConstantOp>(op) || std::ssize(numbers.elements) >= ShortestFormula))
      known->second = findFormula(numbers, type.getElementType());
    // Numbers without a formula gain only where they show that an axis repeats.
    if (!known->second && ArrayRef(numbers.shape) == type.getShape())
      return nullptr;
    return buildCompact(b, numbers, known->second, type);
  }

  FixedValues fixed;
  DenseMap<const Compact *, std::optional<Formula>> formulas;
  bool changed = false;
};

struct FoldConstantsPass : impl::FoldConstantsPassBase<FoldConstantsPass> {
  void runOnOperation() override { foldConstants(getOperation()); }
};

} // namespace

void foldConstants(ModuleOp module) {
  for (auto function : module.getOps<func::FuncOp>())
    for (Block &block : function.getBody())
      Folder().run(block);
}

} // namespace nc
