#include "frontend/Tensor.h"
#include "frontend/Active.h"

#include <cmath>

using namespace mlir;

namespace nc::trace {

static std::string describe(Sizes shape) {
  return llvm::formatv("[{0}]", llvm::make_range(shape.begin(), shape.end()));
}

void checkShape(Sizes shape, Here here) {
  double elements = 1;
  for (int64_t size : shape) {
    if (size < 1)
      fail(here, "the shape " + describe(shape) + " has a size below 1");
    elements *= static_cast<double>(size);
  }
  if (elements > 0x1p52)
    fail(here, "a tensor of shape " + describe(shape) + " is too large");
}

static Tensor checked(Value value, Here here) {
  checkShape(shapeOf(value), here);
  return Tensor(value);
}

static int64_t resolveAxis(int64_t axis, Sizes shape, Here here) {
  int64_t rank = std::ssize(shape);
  if (axis < -rank || axis >= rank)
    fail(here, "a tensor of shape " + describe(shape) + " has no axis " + Twine(axis));
  return axis < 0 ? axis + rank : axis;
}

int64_t Tensor::dim(int64_t axis, Here here) const {
  return shape()[resolveAxis(axis, shape(), here)];
}

//===--- Sources ---===//

static Value splat(Sizes shape, double number, Type element, Here here) {
  checkShape(shape, here);
  if (!element.isF32() &&
      !(number == std::trunc(number) && number >= INT32_MIN && number <= INT32_MAX))
    fail(here, llvm::formatv("{0} is no 32-bit integer; convert the tensor to f32 first", number));
  return buildAt(here).splat(RankedTensorType::get(shape, element), number);
}

Tensor full(Sizes shape, double number, Element element, Here here) {
  return Tensor(splat(shape, number, elementType(element), here));
}

Tensor iota(Sizes shape, int64_t axis, Element element, Here here) {
  checkShape(shape, here);
  return Tensor(buildAt(here).iota(shape, resolveAxis(axis, shape, here), elementType(element)));
}

Tensor random(Sizes shape, Tensor seed, Tensor stream, Here here) {
  checkShape(shape, here);
  auto type = RankedTensorType::get(shape, elementType(Element::F32));
  return Tensor(buildAt(here).op<RandomOp>(type, seed.value(), stream.value()));
}

//===--- Pointwise maths ---===//

/// Widens `shape` so that `x` broadcasts to it, with trailing axes aligned.
static void include(Shape &shape, const Operand &x, Here here) {
  if (!x.tensor)
    return;
  Sizes other = x.tensor->shape();
  Shape wide = shape;
  if (wide.size() < other.size())
    wide.insert(wide.begin(), other.size() - wide.size(), 1);
  for (auto [size, added] : llvm::zip(llvm::reverse(wide), llvm::reverse(other))) {
    if (size != added && size != 1 && added != 1)
      fail(here, "the shapes " + describe(shape) + " and " + describe(other) + " do not broadcast");
    size = std::max(size, added);
  }
  checkShape(wide, here);
  shape = wide;
}

static Value widen(const Operand &x, Sizes shape, Type element, Here here) {
  if (!x.tensor)
    return splat(shape, x.number, element, here);
  int64_t rank = std::ssize(shape);
  auto axes = llvm::to_vector(llvm::seq(rank - x.tensor->rank(), rank));
  return buildAt(here).broadcast(x.tensor->value(), shape, axes);
}

/// Gives both operands one type, whose shape includes `shape`.
static std::pair<Value, Value> unify(const Operand &a, const Operand &b, Here here,
                                     Shape shape = {}) {
  include(shape, a, here);
  include(shape, b, here);
  auto elementOf = [](Tensor x) { return typeOf(x.value()).getElementType(); };
  if (a.tensor && b.tensor && elementOf(*a.tensor) != elementOf(*b.tensor))
    fail(here, llvm::formatv("the operands hold {0} and {1}; convert one of them",
                             elementOf(*a.tensor), elementOf(*b.tensor)));
  std::optional<Tensor> typed = a.tensor ? a.tensor : b.tensor;
  Type element = typed ? elementOf(*typed) : elementType(Element::F32);
  return {widen(a, shape, element, here), widen(b, shape, element, here)};
}

template <typename Op, typename... Settings>
static Tensor binary(const Operand &a, const Operand &b, Settings... settings) {
  auto [lhs, rhs] = unify(a, b, b.here);
  return Tensor(buildAt(b.here).op<Op>(settings..., lhs, rhs));
}

template <typename Op> static Tensor unary(Tensor x, Here here) {
  return Tensor(buildAt(here).op<Op>(x.value()));
}

template <typename Op> static Tensor unary(const Operand &x) {
  return unary<Op>(x.tensor ? *x.tensor : full({}, x.number, Element::F32, x.here), x.here);
}

Tensor operator-(const Operand &x) { return unary<NegOp>(x); }
Tensor operator!(const Operand &x) { return unary<NotOp>(x); }
Tensor operator+(const Operand &a, const Operand &b) { return binary<AddOp>(a, b); }
Tensor operator-(const Operand &a, const Operand &b) { return binary<SubOp>(a, b); }
Tensor operator*(const Operand &a, const Operand &b) { return binary<MulOp>(a, b); }
Tensor operator/(const Operand &a, const Operand &b) { return binary<DivOp>(a, b); }
Tensor operator&(const Operand &a, const Operand &b) { return binary<AndOp>(a, b); }
Tensor operator|(const Operand &a, const Operand &b) { return binary<OrOp>(a, b); }
Tensor max(const Operand &a, const Operand &b) { return binary<MaxOp>(a, b); }
Tensor min(const Operand &a, const Operand &b) { return binary<MinOp>(a, b); }
Tensor pow(const Operand &a, const Operand &b) { return binary<PowOp>(a, b); }

static Tensor compare(const Operand &a, Predicate predicate, const Operand &b) {
  return binary<CompareOp>(a, b, predicate);
}

Tensor operator==(const Operand &a, const Operand &b) { return compare(a, Predicate::Eq, b); }
Tensor operator!=(const Operand &a, const Operand &b) { return compare(a, Predicate::Ne, b); }
Tensor operator<(const Operand &a, const Operand &b) { return compare(a, Predicate::Lt, b); }
Tensor operator<=(const Operand &a, const Operand &b) { return compare(a, Predicate::Le, b); }
Tensor operator>(const Operand &a, const Operand &b) { return compare(a, Predicate::Gt, b); }
Tensor operator>=(const Operand &a, const Operand &b) { return compare(a, Predicate::Ge, b); }

Tensor select(Tensor condition, const Operand &onTrue, const Operand &onFalse, Here here) {
  auto [a, b] = unify(onTrue, onFalse, here, Shape(condition.shape()));
  Value mask = widen(condition, shapeOf(a), elementType(Element::Bool), here);
  return Tensor(buildAt(here).select(mask, a, b));
}

Tensor convert(Tensor x, Element element, Here here) {
  return Tensor(buildAt(here).convert(x.value(), elementType(element)));
}

Tensor abs(Tensor x, Here here) { return unary<AbsOp>(x, here); }
Tensor exp(Tensor x, Here here) { return unary<ExpOp>(x, here); }
Tensor log(Tensor x, Here here) { return unary<LogOp>(x, here); }
Tensor tanh(Tensor x, Here here) { return unary<TanhOp>(x, here); }
Tensor sigmoid(Tensor x, Here here) { return unary<SigmoidOp>(x, here); }
Tensor erf(Tensor x, Here here) { return unary<ErfOp>(x, here); }
Tensor sqrt(Tensor x, Here here) { return unary<SqrtOp>(x, here); }
Tensor rsqrt(Tensor x, Here here) { return unary<RsqrtOp>(x, here); }
Tensor sin(Tensor x, Here here) { return unary<SinOp>(x, here); }
Tensor cos(Tensor x, Here here) { return unary<CosOp>(x, here); }
Tensor floor(Tensor x, Here here) { return unary<FloorOp>(x, here); }
Tensor round(Tensor x, Here here) { return unary<RoundOp>(x, here); }
Tensor stopGradient(Tensor x, Here here) { return unary<StopGradientOp>(x, here); }

//===--- Moving elements. What building an op does not rely on is left to the verifier. ---===//

Tensor broadcast(Tensor x, Sizes shape, Sizes axes, Here here) {
  checkShape(shape, here);
  return Tensor(buildAt(here).broadcast(x.value(), shape, axes));
}

Tensor spread(Tensor x, Tensor like, Here here) {
  return Tensor(buildAt(here).spread(x.value(), like.shape()));
}

Tensor reshape(Tensor x, Sizes shape, Here here) {
  Shape sizes(shape);
  int64_t *open = llvm::find(sizes, -1);
  if (open != sizes.end())
    *open = 1;
  checkShape(sizes, here);
  if (open != sizes.end())
    *open = sizeOf(x.value()) / product(sizes);
  if (product(sizes) != sizeOf(x.value()))
    fail(here, "cannot reshape " + describe(x.shape()) + " to " + describe(shape));
  return Tensor(buildAt(here).reshape(x.value(), sizes));
}

Tensor transpose(Tensor x, Sizes order, Here here) {
  Shape axes;
  for (int64_t axis : order)
    axes.push_back(resolveAxis(axis, x.shape(), here));
  if (!std::ranges::is_permutation(axes, llvm::to_vector(llvm::seq(x.rank()))))
    fail(here, describe(order) + " is no order of the axes of " + describe(x.shape()));
  return Tensor(buildAt(here).transpose(x.value(), axes));
}

Tensor transpose(Tensor x, Here here) {
  resolveAxis(-2, x.shape(), here);
  return Tensor(buildAt(here).flip(x.value()));
}

Tensor slice(Tensor x, int64_t axis, int64_t start, int64_t length, Here here) {
  axis = resolveAxis(axis, x.shape(), here);
  return checked(buildAt(here).slice(x.value(), axis, start, length), here);
}

Tensor pad(Tensor x, int64_t axis, int64_t start, int64_t length, Here here) {
  axis = resolveAxis(axis, x.shape(), here);
  return checked(buildAt(here).pad(x.value(), axis, start, length), here);
}

Tensor concat(ArrayRef<Tensor> parts, int64_t axis, Here here) {
  if (parts.empty())
    fail(here, "there is nothing to concatenate");
  axis = resolveAxis(axis, parts.front().shape(), here);
  SmallVector<Value> values;
  for (Tensor part : parts) {
    resolveAxis(axis, part.shape(), here);
    values.push_back(part.value());
  }
  return checked(buildAt(here).concat(values, axis), here);
}

Tensor gather(Tensor table, Tensor ids, Here here) {
  resolveAxis(0, table.shape(), here);
  Shape shape(ids.shape());
  llvm::append_range(shape, table.shape().drop_front());
  auto type = typeOf(table.value()).clone(shape);
  return checked(buildAt(here).op<GatherOp>(type, table.value(), ids.value()), here);
}

//===--- Sums ---===//

static Tensor reduce(Reduction kind, Tensor x, int64_t axis, Here here) {
  return Tensor(buildAt(here).reduce(kind, x.value(), {resolveAxis(axis, x.shape(), here)}));
}

Tensor sum(Tensor x, int64_t axis, Here here) { return reduce(Reduction::Sum, x, axis, here); }
Tensor maxOver(Tensor x, int64_t axis, Here here) { return reduce(Reduction::Max, x, axis, here); }

Tensor sumAll(Tensor x, Here here) {
  auto axes = llvm::to_vector(llvm::seq(x.rank()));
  return Tensor(buildAt(here).reduce(Reduction::Sum, x.value(), axes));
}

Tensor mean(Tensor x, int64_t axis, Here here) {
  return sum(x, axis, here) / Operand(static_cast<double>(x.dim(axis, here)), here);
}

Tensor cumsum(Tensor x, int64_t axis, Here here) {
  return Tensor(buildAt(here).op<CumsumOp>(x.value(), resolveAxis(axis, x.shape(), here), false));
}

Tensor matmul(Tensor a, Tensor b, Here here) {
  if (a.dim(-1, here) != b.dim(-2, here))
    fail(here, "cannot multiply " + describe(a.shape()) + " by " + describe(b.shape()));
  return checked(buildAt(here).matmul(a.value(), b.value()), here);
}

} // namespace nc::trace
