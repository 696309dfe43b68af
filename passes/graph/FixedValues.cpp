#include "passes/graph/FixedValues.h"

#include "dialect/interpreter/Evaluate.h"

using namespace mlir;

namespace nc {

/// Bounds the recursion.
static constexpr int MaxDepth = 256;
/// For one value, unless one axis alone has more; and for all of them.
static constexpr int64_t MaxElements = 1 << 18, MaxWork = 1 << 25;

void FixedValues::visit(Operation *op) {
  if (!isPointwise(op) && !movesElements(op) &&
      !isa<ConstantOp, IotaOp, GatherOp, TakeOp, DynamicSliceOp, UpdateOp, ScatterAddOp, ScatterOp,
           ReduceOp, CumsumOp>(op))
    return;
  Type element = typeOf(op->getResult(0)).getElementType();
  int depth = 0;
  for (Value operand : op->getOperands())
    depth = std::max(depth, depths.lookup_or(operand, MaxDepth) + 1);
  if (depth < MaxDepth && (element.isF32() || element.isInteger()))
    depths[op->getResult(0)] = depth;
}

const Compact *FixedValues::numbersOf(Value value) {
  if (!contains(value))
    return nullptr;
  // Each layer may hold its own copy of one large mask.
  if (auto constant = value.getDefiningOp<ConstantOp>(); constant && !splatValue(value)) {
    std::unique_ptr<Compact> &known = constants[constant.getValue()];
    if (!known)
      known = std::make_unique<Compact>(Compact::of(shapeOf(value), evaluate(constant, {}, {})));
    return known.get();
  }
  if (auto known = numbers.find(value); known != numbers.end())
    return known->second.get();
  std::unique_ptr<Compact> result = compute(value.getDefiningOp());
  return (numbers[value] = std::move(result)).get();
}

/// Makes each axis of the result as short as 1 if the operands repeat along it, and theirs with it.
static void shrink(Operation *op, ArrayRef<const Compact *> known, MutableArrayRef<Shape> operands,
                   Shape &result) {
  for (size_t axis = 0; axis < result.size(); ++axis)
    cast<AxisFlowInterface>(op).forEachCut(result[axis], [&](const AxisMap &cut) {
      auto repeats = [](const Compact *x, int64_t own) {
        return own == NoAxis || x->shape[own] == 1;
      };
      if (result[axis] == 1 || std::cmp_not_equal(cut.results[0], axis) ||
          !llvm::all_of_zip(known, cut.operands, repeats))
        return;
      for (auto [shape, own] : llvm::zip(operands, cut.operands))
        if (own != NoAxis)
          shape[own] /= result[axis];
      result[axis] = 1;
    });
}

std::unique_ptr<Compact> FixedValues::compute(Operation *op) {
  Value value = op->getResult(0);
  if (std::optional<double> number = splatValue(value))
    return std::make_unique<Compact>(Compact{Shape(rankOf(value), 1), {*number}});
  SmallVector<const Compact *> known;
  SmallVector<Shape> shapes;
  for (Value operand : op->getOperands()) {
    known.push_back(numbersOf(operand));
    shapes.emplace_back(shapeOf(operand));
    if (!known.back())
      return nullptr;
  }
  Shape shape(shapeOf(value));
  shrink(op, known, shapes, shape);
  int64_t cost = 0;
  SmallVector<Shape> all = shapes;
  all.push_back(shape);
  for (const Shape &each : all) {
    if (product(each) > MaxElements && !llvm::is_contained(each, product(each)))
      return nullptr;
    cost = std::max(cost, product(each));
  }
  if (work + cost > MaxWork)
    return nullptr;
  work += cost;

  // The interpreter takes its shapes from the op.
  Block scratch;
  Operation *small = op->clone();
  scratch.push_back(small);
  std::vector<Elements> operands;
  for (auto [use, x, own] : llvm::zip(small->getOpOperands(), known, shapes)) {
    use.set(scratch.addArgument(typeOf(use.get()).clone(own), op->getLoc()));
    operands.push_back(x->expand(own));
  }
  small->getResult(0).setType(typeOf(value).clone(shape));
  OpBuilder builder(op->getContext());
  builder.setInsertionPointToEnd(&scratch);
  YieldOp::create(builder, op->getLoc(), small->getResults());
  Elements elements = std::move(interpret(scratch, std::move(operands)).front());
  if (typeOf(value).getElementType().isF32() &&
      llvm::any_of(elements, [](double x) { return static_cast<float>(x) != x; }))
    return nullptr;
  return std::make_unique<Compact>(Compact::of(shape, std::move(elements)));
}

std::optional<Affine> FixedValues::affineOf(Value value) {
  if (!contains(value))
    return std::nullopt;
  if (auto known = forms.find(value); known != forms.end())
    return known->second;
  std::optional<Affine> form = combine(value.getDefiningOp());
  if (const Compact *x = form ? nullptr : numbersOf(value))
    form = findAffine(*x);
  // Past these, the op wraps.
  if (form && !form->staysWithin(shapeOf(value), -INT32_MAX, INT32_MAX))
    form.reset();
  return forms[value] = form;
}

std::optional<Affine> FixedValues::combine(Operation *op) {
  if (!isa<AddOp, SubOp, MulOp>(op))
    return std::nullopt;
  std::optional<Affine> a = affineOf(op->getOperand(0));
  std::optional<Affine> b = a ? affineOf(op->getOperand(1)) : std::nullopt;
  if (!b)
    return std::nullopt;
  auto varies = [](const Affine &x) {
    return llvm::any_of(x.slopes, [](int64_t slope) { return slope != 0; });
  };
  if (isa<MulOp>(op) && varies(*b))
    std::swap(a, b);
  if (isa<MulOp>(op) && varies(*b))
    return std::nullopt;
  auto apply = [&](int64_t &x, int64_t y) {
    x = isa<MulOp>(op) ? x * b->constant : isa<AddOp>(op) ? x + y : x - y;
  };
  apply(a->constant, b->constant);
  for (auto [x, y] : llvm::zip(a->slopes, b->slopes))
    apply(x, y);
  return a;
}

} // namespace nc
