#include "passes/graph/Folds.h"

#include "dialect/Attributes.h"
#include "dialect/analysis/Rounding.h"
#include "dialect/interpreter/Evaluate.h"
#include "passes/graph/Term.h"

#include "llvm/ADT/TypeSwitch.h"

#include <cmath>

using namespace mlir;

namespace nc {

static bool isFloat(Value x) { return typeOf(x).getElementType().isF32(); }

static bool inScalarRegion(Operation *op) {
  Operation *parent = op->getParentOp();
  return parent && parent->hasTrait<Composite>();
}

//===--- Pointwise ops ---===//

/// Works out the ops that every target rounds alike.
static std::optional<double> evaluateSplats(Operation *op, ArrayRef<double> x) {
  bool real = isFloat(op->getResult(0));
  if (isa<StopGradientOp>(op) || (isa<ConvertOp>(op) && real))
    return x[0];
  if (isa<NegOp>(op))
    return -x[0];
  if (isa<NotOp>(op))
    return x[0] == 0;
  if (isa<AddOp>(op))
    return x[0] + x[1];
  if (isa<SubOp>(op))
    return x[0] - x[1];
  if (isa<MulOp>(op))
    return x[0] * x[1];
  if (isa<MaxOp>(op))
    return std::max(x[0], x[1]);
  if (isa<MinOp>(op))
    return std::min(x[0], x[1]);
  if (isa<DivOp>(op) && real)
    return x[0] / x[1];
  if (isa<SqrtOp>(op))
    return std::sqrt(x[0]);
  if (isa<RsqrtOp>(op))
    return 1 / std::sqrt(x[0]);
  return std::nullopt;
}

static Value foldSplats(Build &build, Operation *op) {
  SmallVector<double, 3> numbers;
  for (Value operand : op->getOperands()) {
    std::optional<double> number = splatValue(operand);
    if (!number || std::isnan(*number))
      return nullptr;
    numbers.push_back(*number);
  }
  std::optional<double> number = evaluateSplats(op, numbers);
  Value result = op->getResult(0);
  double largest = isFloat(result) ? std::numeric_limits<float>::max() : INT32_MAX;
  if (!number || std::isnan(*number) || std::abs(*number) > largest)
    return nullptr;
  // Elsewhere the number may yet end up in a table, which keeps all its digits.
  bool mayRound = inScalarRegion(op) || op->getDiscardableAttr(attr::Backward);
  if (isFloat(result) && !mayRound && static_cast<float>(*number) != *number)
    return nullptr;
  return build.like(result, *number);
}

/// What a pointwise op gives for these numbers, if no precision would round it.
static std::optional<double> evaluateExactly(Operation *op, ArrayRef<double> x) {
  auto operands = llvm::map_to_vector(x, [](double number) { return Elements{number}; });
  double number =
      evaluate(op, llvm::to_vector(llvm::make_pointer_range(std::as_const(operands))), {})[0];
  Type element = typeOf(op->getResult(0)).getElementType();
  bool isExact = element.isF32() ? static_cast<float>(number) == number : element.isInteger();
  return isExact ? std::optional(number) : std::nullopt;
}

/// A mask that was stored as numbers, as in `tril(ones) == 0` or `(1 - mask) * lowest`, becomes one
/// choice on its condition.
static Value foldChoice(Build &build, Operation *op) {
  Value result = op->getResult(0);
  Value condition;
  SmallVector<double, 3> whereTrue, whereFalse;
  for (Value operand : op->getOperands()) {
    std::optional<double> a = splatValue(operand), b = a;
    Value own;
    if (auto select = operand.getDefiningOp<SelectOp>()) {
      own = select.getCondition();
      a = splatValue(select.getOnTrue());
      b = splatValue(select.getOnFalse());
    } else if (auto convert = operand.getDefiningOp<ConvertOp>();
               convert && convert.getInput().getType() == result.getType() &&
               typeOf(result).getElementType().isInteger(1)) {
      own = convert.getInput();
      a = 1;
      b = 0;
    }
    if (!a || !b || (own && condition && own != condition))
      return nullptr;
    condition = own ? own : condition;
    whereTrue.push_back(*a);
    whereFalse.push_back(*b);
  }
  // Arithmetic on splats alone has its own rule.
  if (!condition && !isa<CompareOp, ConvertOp>(op))
    return nullptr;
  std::optional<double> a = evaluateExactly(op, whereTrue), b = evaluateExactly(op, whereFalse);
  if (!a || !b)
    return nullptr;
  Value onTrue = build.like(result, *a);
  return condition ? build.select(condition, onTrue, build.like(result, *b)) : onTrue;
}

/// Whether `op` can turn a rounding error into a large one.
static bool jumps(Operation &op) {
  return isa<FloorOp, RoundOp, CompareOp, ConvertOp>(op) && isFloat(op.getOperand(0));
}

/// Spares the innermost loop of attention and of the loss a division and some products.
static Value mergeFactors(Build &build, Operation *op) {
  Value result = op->getResult(0);
  if (!inScalarRegion(op) || !isFloat(result) || !splatValue(op->getOperand(1)))
    return nullptr;
  Scaled scaled = stripScales(Term(result));
  bool merged = isa<MulOp>(op) && scaled.term.value() == op->getOperand(0);
  // Far from 1, a factor could overflow in one order of products and not in the other.
  double size = std::abs(scaled.factor);
  if (merged || std::isnan(size) || size < 1e-12 || size > 1e12 || !scaled.term.inOrder() ||
      scaled.term.value().getType() != result.getType() || llvm::any_of(*op->getBlock(), jumps) ||
      roundsAsWritten(op))
    return nullptr;
  return build.mul(scaled.term.value(), scaled.factor);
}

static bool isPowerOfTwo(double number) {
  int exponent = 0;
  return std::abs(std::frexp(number, &exponent)) == 0.5 && std::abs(exponent) < 100;
}

/// Whether a user of `op` tells -0 from 0, as 1 / x does by the sign of its infinity.
static bool showsSignOfZero(Operation *op) {
  return isFloat(op->getResult(0)) && llvm::any_of(op->getUses(), [](OpOperand &use) {
           return use.getOperandNumber() == 0 ? isa<RsqrtOp, PowOp>(use.getOwner())
                                              : isa<DivOp>(use.getOwner());
         });
}

/// Identities of a binary op whose right operand is the splat `number`.
static Value foldRightSplat(Build &build, Operation *op, double number) {
  Value x = op->getOperand(0);
  if (isa<AddOp, SubOp, OrOp>(op) && number == 0)
    return showsSignOfZero(op) ? nullptr : x;
  if (isa<MulOp, DivOp, PowOp, AndOp>(op) && number == 1)
    return x;
  if (isa<MaxOp, MinOp>(op) && number == (isa<MaxOp>(op) ? -INFINITY : INFINITY))
    return x;
  if (isa<AndOp, OrOp>(op))
    return op->getOperand(1);
  if (isa<MulOp>(op) && number == -1)
    return build.op<NegOp>(x);
  if (isa<DivOp>(op) && isFloat(x) && isPowerOfTwo(number))
    return build.mul(x, 1 / number);
  if (isa<PowOp>(op) && number == 2)
    return build.mul(x, x);
  if (isa<PowOp>(op) && number == 3)
    return build.mul(build.mul(x, x), x);
  return isa<MulOp, DivOp>(op) ? mergeFactors(build, op) : nullptr;
}

static Value foldBinary(Build &build, Operation *op) {
  Value a = op->getOperand(0);
  Value b = op->getOperand(1);
  if (std::optional<double> number = splatValue(b))
    return foldRightSplat(build, op, *number);
  if (isa<MaxOp>(op) && splatValue(a) == -INFINITY)
    return b;
  // x * relu(x) is a function of relu(x), so the backward pass keeps one tensor and sees its zeros.
  for (auto [x, other] : {std::pair(a, b), std::pair(b, a)})
    if (auto relu = other.getDefiningOp<MaxOp>(); relu && isa<MulOp>(op) && isFloat(x) &&
                                                  relu.getLhs() == x &&
                                                  splatValue(relu.getRhs()) == 0.0)
      return build.mul(relu, relu);
  if (auto negated = b.getDefiningOp<NegOp>(); negated && isa<AddOp, SubOp>(op))
    return isa<AddOp>(op) ? build.sub(a, negated.getInput()) : build.add(a, negated.getInput());
  if (auto negated = a.getDefiningOp<NegOp>(); negated && isa<AddOp>(op))
    return build.sub(b, negated.getInput());
  if (isa<SubOp>(op) && splatValue(a) == 0.0 && !showsSignOfZero(op))
    return build.op<NegOp>(b);
  return nullptr;
}

static Value foldIdentity(Build &build, Operation *op) {
  Value first = op->getOperand(0);
  if (op->getNumOperands() == 2)
    return foldBinary(build, op);
  if (auto select = dyn_cast<SelectOp>(op)) {
    if (std::optional<double> condition = splatValue(first))
      return *condition != 0 ? select.getOnTrue() : select.getOnFalse();
    if (auto inverted = first.getDefiningOp<NotOp>())
      return build.select(inverted.getInput(), select.getOnFalse(), select.getOnTrue());
    if (select.getOnTrue() == select.getOnFalse())
      return select.getOnTrue();
    std::optional<double> onTrue = splatValue(select.getOnTrue());
    if (select.getType() == first.getType() && onTrue &&
        splatValue(select.getOnFalse()) == 1 - *onTrue)
      return *onTrue != 0 ? first : build.op<NotOp>(first);
    return nullptr;
  }
  Operation *inner = first.getDefiningOp();
  if (isa<NegOp, NotOp>(op) && inner && inner->getName() == op->getName())
    return inner->getOperand(0);
  if (isa<ConvertOp>(op) && first.getType() == op->getResult(0).getType())
    return first;
  return nullptr;
}

/// Does the work once, not once for each copy that the operands' broadcasts make. An iota of f32
/// counts as a broadcast, which keeps tables small; one of i32 is as cheap as an index.
static Value hoistAboveBroadcasts(Build &build, Operation *op) {
  Value result = op->getResult(0);
  // The largest size that an operand brings to each axis; 0 for an axis that all of them lack.
  Shape needed(rankOf(result), 0);
  for (Value operand : op->getOperands()) {
    if (auto broadcast = operand.getDefiningOp<BroadcastOp>())
      for (auto [axis, size] : llvm::zip(broadcast.getAxes(), shapeOf(broadcast.getInput())))
        needed[axis] = std::max(needed[axis], size);
    else if (auto iota = operand.getDefiningOp<IotaOp>(); iota && isFloat(iota))
      needed[iota.getAxis()] = shapeOf(iota)[iota.getAxis()];
    else if (!splatValue(operand))
      return nullptr;
  }
  Shape shape;
  Shape axes;
  for (int64_t axis : llvm::seq(rankOf(result)))
    if (needed[axis] != 0) {
      shape.push_back(needed[axis]);
      axes.push_back(axis);
    }
  if (ArrayRef(shape) == shapeOf(result))
    return nullptr;

  auto placeOf = [&](int64_t axis) { return llvm::find(axes, axis) - axes.begin(); };
  auto shrink = [&](Value operand) {
    if (std::optional<double> number = splatValue(operand))
      return build.splat(typeOf(operand).clone(shape), *number);
    if (auto iota = operand.getDefiningOp<IotaOp>())
      return build.iota(shape, placeOf(iota.getAxis()), iota.getType().getElementType());
    auto broadcast = operand.getDefiningOp<BroadcastOp>();
    return build.broadcast(broadcast.getInput(), shape,
                           llvm::map_to_vector(broadcast.getAxes(), placeOf));
  };
  SmallVector<Value> operands = llvm::map_to_vector(op->getOperands(), shrink);
  Operation *small = build.builder.clone(*op);
  small->setOperands(operands);
  small->getResult(0).setType(typeOf(result).clone(shape));
  return build.broadcast(small->getResult(0), shapeOf(result), axes);
}

static Value foldPointwise(Build &build, Operation *op) {
  if (op->hasTrait<OpTrait::IsCommutative>() && splatValue(op->getOperand(0)) &&
      !splatValue(op->getOperand(1)))
    op->setOperands({op->getOperand(1), op->getOperand(0)});
  if (Value folded = foldSplats(build, op))
    return folded;
  if (Value folded = foldIdentity(build, op))
    return folded;
  if (Value folded = foldChoice(build, op))
    return folded;
  return hoistAboveBroadcasts(build, op);
}

//===--- Views ---===//

/// Where the axes of `part` lie in `whole`, if that only adds axes of size 1.
static std::optional<Shape> embedAxes(ArrayRef<int64_t> part, ArrayRef<int64_t> whole) {
  Shape places;
  for (auto [axis, size] : llvm::enumerate(whole)) {
    if (places.size() < part.size() && part[places.size()] == size)
      places.push_back(static_cast<int64_t>(axis));
    else if (size != 1)
      return std::nullopt;
  }
  return places.size() == part.size() ? std::optional(places) : std::nullopt;
}

static Shape pick(ArrayRef<int64_t> from, ArrayRef<int64_t> places) {
  return llvm::map_to_vector<6>(places, [&](int64_t place) { return from[place]; });
}

static Value foldView(Build &build, BroadcastOp op) {
  if (auto inner = op.getInput().getDefiningOp<BroadcastOp>())
    return build.broadcast(inner.getInput(), shapeOf(op), pick(op.getAxes(), inner.getAxes()));
  if (auto inner = op.getInput().getDefiningOp<ReshapeOp>())
    if (std::optional<Shape> places = embedAxes(shapeOf(inner.getInput()), shapeOf(inner)))
      return build.broadcast(inner.getInput(), shapeOf(op), pick(op.getAxes(), *places));
  return nullptr;
}

static Value foldView(Build &build, ReshapeOp op) {
  if (auto inner = op.getInput().getDefiningOp<ReshapeOp>())
    return build.reshape(inner.getInput(), shapeOf(op));
  if (auto inner = op.getInput().getDefiningOp<BroadcastOp>(); inner && inner.getAxes().empty())
    return build.broadcast(inner.getInput(), shapeOf(op), {});
  // So that pointwise ops still see the repeats, as of positions that were made for each row.
  if (auto inner = op.getInput().getDefiningOp<BroadcastOp>())
    if (std::optional<Shape> places = embedAxes(shapeOf(inner), shapeOf(op)))
      return build.broadcast(inner.getInput(), shapeOf(op), pick(*places, inner.getAxes()));
  return nullptr;
}

/// Lets a weight's gradient be written in the layout that the weight is stored in.
static Value transposeProduct(Build &build, TransposeOp op, MatmulOp matmul) {
  ArrayRef<int64_t> order = op.getOrder();
  int64_t rank = rankOf(op);
  if (!matmul->hasOneUse() || matmul->getBlock() != op->getBlock() ||
      rankOf(matmul.getRhs()) != rank || order.back() != rank - 2 ||
      !llvm::is_sorted(order.drop_back()))
    return nullptr;
  Build product(build.builder, matmul.getLoc());
  Value lhs = product.flip(matmul.getRhs());
  Value rhs = product.flip(matmul.getLhs());
  Value result = product.matmul(lhs, rhs, matmul.getReads());
  result.getDefiningOp()->setDiscardableAttrs(matmul->getRawDictionaryAttrs());
  return result;
}

static Value foldView(Build &build, TransposeOp op) {
  if (llvm::is_sorted(op.getOrder()))
    return op.getInput();
  if (auto inner = op.getInput().getDefiningOp<TransposeOp>())
    return build.transpose(inner.getInput(), pick(inner.getOrder(), op.getOrder()));
  if (auto inner = op.getInput().getDefiningOp<BroadcastOp>()) {
    Shape axes;
    for (int64_t axis : inner.getAxes())
      axes.push_back(llvm::find(op.getOrder(), axis) - op.getOrder().begin());
    if (llvm::is_sorted(axes))
      return build.broadcast(inner.getInput(), shapeOf(op), axes);
  }
  // Transposes with reshapes between them may cancel too.
  if (op.getInput().getDefiningOp<ReshapeOp>())
    if (Term term(op); term.inOrder() && term.value() != op.getResult())
      return build.reshape(term.value(), shapeOf(op));
  if (auto matmul = op.getInput().getDefiningOp<MatmulOp>())
    return transposeProduct(build, op, matmul);
  return nullptr;
}

static Value foldView(Build &build, SliceOp op) {
  int64_t axis = op.getAxis();
  int64_t start = op.getStart();
  int64_t length = shapeOf(op)[axis];
  Value input = op.getInput();
  if (auto inner = input.getDefiningOp<SliceOp>(); inner && inner.getAxis() == axis)
    return build.slice(inner.getInput(), axis, inner.getStart() + start, length);
  if (auto pad = input.getDefiningOp<PadOp>(); pad && pad.getAxis() == axis) {
    int64_t low = std::max(start, pad.getStart());
    int64_t high = std::min(start + length, pad.getStart() + shapeOf(pad.getInput())[axis]);
    if (low >= high)
      return build.like(op, 0);
    Value kept = build.slice(pad.getInput(), axis, low - pad.getStart(), high - low);
    return build.pad(kept, axis, low - start, length);
  }
  if (auto concat = input.getDefiningOp<ConcatOp>(); concat && concat.getAxis() == axis)
    for (Value part : concat.getInputs()) {
      if (start >= 0 && start + length <= shapeOf(part)[axis])
        return build.slice(part, axis, start, length);
      start -= shapeOf(part)[axis];
    }
  return nullptr;
}

/// Without this, slicing a chain of pads would copy the chain.
static Value foldView(Build &build, PadOp op) {
  auto inner = op.getInput().getDefiningOp<PadOp>();
  if (!inner || inner.getAxis() != op.getAxis())
    return nullptr;
  return build.pad(inner.getInput(), op.getAxis(), inner.getStart() + op.getStart(),
                   shapeOf(op)[op.getAxis()]);
}

static Value foldView(Build &build, ReduceOp op) {
  int64_t count = sizeOf(op.getInput()) / sizeOf(op);
  if (op.getKind() == Reduction::Sum && splatValue(op.getInput()) == 1.0 && count <= INT32_MAX)
    return build.like(op, static_cast<double>(count));
  return sizeOf(op) == sizeOf(op.getInput()) ? build.reshape(op.getInput(), shapeOf(op)) : nullptr;
}

Value fold(Build &build, Operation *op) {
  if (op->hasTrait<Pointwise>())
    return foldPointwise(build, op);
  if (movesElements(op) && op->getNumOperands() == 1) {
    Value input = op->getOperand(0);
    if (!isa<TransposeOp>(op) && input.getType() == op->getResult(0).getType())
      return input;
    std::optional<double> number = splatValue(input);
    if (number && (*number == 0 || !isa<PadOp>(op)))
      return build.like(op->getResult(0), *number);
  }
  return llvm::TypeSwitch<Operation *, Value>(op)
      .Case<BroadcastOp, ReshapeOp, TransposeOp, SliceOp, PadOp, ReduceOp>(
          [&](auto view) { return foldView(build, view); })
      .Default([](Operation *) { return nullptr; });
}

//===--- Equality ---===//

bool sameKind(Operation *a, Operation *b) {
  return a->getName() == b->getName() && a->getResultTypes() == b->getResultTypes() &&
         a->getNumOperands() == b->getNumOperands() &&
         a->getName().compareOpProperties(a->getPropertiesStorage(), b->getPropertiesStorage());
}

bool sameComputation(Operation *a, Operation *b) {
  if (!sameKind(a, b))
    return false;
  bool swapped = a->hasTrait<OpTrait::IsCommutative>() && a->getOperand(0) == b->getOperand(1) &&
                 a->getOperand(1) == b->getOperand(0);
  if (!swapped && !llvm::equal(a->getOperands(), b->getOperands()))
    return false;
  return llvm::all_of_zip(a->getRegions(), b->getRegions(), [](Region &x, Region &y) {
    return OperationEquivalence::isRegionEquivalentTo(&x, &y,
                                                      OperationEquivalence::IgnoreLocations);
  });
}

} // namespace nc
