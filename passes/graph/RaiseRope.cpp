// The rule that raises RoPE, from either of its two spellings:
//   concat(low * cos - high * sin, low * sin + high * cos)
//   x * concat(cos, cos) + concat(-high, low) * concat(sin, sin)
#include "passes/graph/Raise.h"

using namespace mlir;

namespace nc {

namespace {

/// A term with a sign.
struct Signed {
  Term term;
  bool negative = false;

  explicit Signed(const Term &value, bool negate = false) : term(value), negative(negate) {
    if (term.as<NegOp>()) {
      term = term.operand(0);
      negative = !negative;
    }
  }
  bool operator==(const Signed &) const = default;
  Signed negatedIf(bool condition) const { return Signed(term, negative != condition); }
};

/// `data * table`, with all signs moved to the table.
struct Product {
  Term data;
  Signed table;
};

/// A match: `x` turned by two tables, which are `tableWidth` wide and repeated like `x`.
struct Rotation {
  Value x;
  Signed cos;
  Signed sin;
  int64_t tableWidth;
};

} // namespace

using IsData = function_ref<bool(const Term &)>;

/// Finds in a sum or difference of two products the one with a factor that `isData` accepts.
static std::optional<Product> findProduct(const Term &sum, IsData isData) {
  if (!sum.as<AddOp>() && !sum.as<SubOp>())
    return std::nullopt;
  for (unsigned side : {0, 1}) {
    Signed product(sum.operand(side), side == 1 && sum.as<SubOp>());
    if (!product.term.as<MulOp>())
      return std::nullopt;
    for (unsigned factor : {0, 1})
      if (Signed data(product.term.operand(factor), product.negative); isData(data.term))
        return Product{data.term, Signed(product.term.operand(1 - factor), data.negative)};
  }
  return std::nullopt;
}

/// The value of which `term` is the low (0) or the high (1) half of the last axis, or null.
static Value halved(const Term &term, int64_t which, Type type) {
  auto slice = term.as<SliceOp>();
  if (!slice || !term.inOrder() || slice.getInput().getType() != type)
    return nullptr;
  int64_t half = shapeOf(slice).back();
  bool isHalf = slice.getAxis() == rankOf(slice) - 1 && slice.getStart() == which * half &&
                shapeOf(slice.getInput()).back() == 2 * half;
  return isHalf ? slice.getInput() : nullptr;
}

static bool joinsHalves(ConcatOp op) {
  return op && op.getNumOperands() == 2 && op.getAxis() == rankOf(op) - 1 &&
         op.getOperand(0).getType() == op.getOperand(1).getType();
}

static std::optional<Rotation> matchByHalves(ConcatOp op, const Rules &rules) {
  if (!joinsHalves(op))
    return std::nullopt;
  Term first(op.getOperand(0));
  Term second(op.getOperand(1));
  auto low =
      findProduct(first, [&](const Term &t) { return halved(t, 0, op.getType()) != nullptr; });
  if (!low)
    return std::nullopt;
  Value x = halved(low->data, 0, op.getType());
  auto times = [&](const Term &sum, int64_t which) {
    return findProduct(sum, [&](const Term &t) { return halved(t, which, op.getType()) == x; });
  };
  auto high = times(first, 1);
  auto secondLow = times(second, 0);
  auto secondHigh = times(second, 1);
  if (!high || !secondLow || !secondHigh || low->table.term == high->data ||
      secondLow->table.term == secondHigh->data)
    return std::nullopt;
  if (low->table != secondHigh->table || high->table != secondLow->table.negatedIf(true)) {
    rules.declined(op, rule::RaiseRope, "the four products do not form a rotation");
    return std::nullopt;
  }
  return Rotation{x, low->table, secondLow->table, shapeOf(op).back() / 2};
}

/// Whether the two halves of each row of `term` are equal by construction.
static bool halvesAgree(const Term &term, int64_t half, int depth = 0) {
  std::optional<Layout> step = compose({{2, half}}, term.layout());
  if (term.splat() || (step && isRepeated(*step)))
    return true;
  if (auto concat = term.as<ConcatOp>())
    return joinsHalves(concat) && concat.getOperand(0) == concat.getOperand(1) &&
           term.keepsRows(2 * half);
  if (depth == 6 || !term.op())
    return false;
  if (std::optional<Term> body = term.tableBody())
    return halvesAgree(*body, half, depth + 1);
  return term.op()->hasTrait<Pointwise>() &&
         llvm::all_of(llvm::seq(term.op()->getNumOperands()), [&](unsigned index) {
           return halvesAgree(term.operand(index), half, depth + 1);
         });
}

static std::optional<Rotation> matchBySwap(Operation *op, const Rules &rules) {
  Term sum(op->getResult(0));
  Type type = op->getResult(0).getType();
  auto swapped = findProduct(sum, [&](const Term &t) {
    auto concat = t.as<ConcatOp>();
    return joinsHalves(concat) && t.inOrder() && concat.getType() == type &&
           halved(Signed(Term(concat.getOperand(0))).term, 1, type);
  });
  if (!swapped)
    return std::nullopt;
  Signed high(Term(swapped->data.op()->getOperand(0)));
  Signed low(Term(swapped->data.op()->getOperand(1)));
  Value x = halved(high.term, 1, type);
  auto straight = findProduct(sum, [&](const Term &t) { return t == Term(x); });
  if (halved(low.term, 0, type) != x || !straight || straight->table.term == swapped->data)
    return std::nullopt;
  int64_t width = shapeOf(x).back();
  if (low.negative == high.negative) {
    rules.declined(op, rule::RaiseRope, "the four products do not form a rotation");
    return std::nullopt;
  }
  if (!halvesAgree(straight->table.term, width / 2) ||
      !halvesAgree(swapped->table.term, width / 2)) {
    rules.declined(op, rule::RaiseRope, "the two halves of a table are not known to be equal");
    return std::nullopt;
  }
  return Rotation{x, straight->table, swapped->table.negatedIf(low.negative), width};
}

/// The one axis but the last along which the tables change. `axes` numbers their elements.
static std::optional<int64_t> findTimeAxis(const Rotation &rotation, ArrayRef<Digit> axes) {
  SmallVector<int64_t> changing;
  for (auto [axis, digit] : llvm::enumerate(axes))
    for (const Signed *table : {&rotation.cos, &rotation.sin}) {
      std::optional<Layout> along = compose(digit, table->term.layout());
      if (!along)
        return std::nullopt;
      if (axis + 1 < axes.size() && !isRepeated(*along))
        changing.push_back(static_cast<int64_t>(axis));
    }
  if (!changing.empty())
    return llvm::all_equal(changing) ? std::optional(changing.front()) : std::nullopt;
  // With one position, any axis would do.
  return axes.size() > 2 && axes[1].size == 1 ? 1 : static_cast<int64_t>(axes.size()) - 2;
}

static Value buildRope(Build &b, const Rotation &rotation, ArrayRef<Digit> axes, int64_t time) {
  ArrayRef<int64_t> shape = shapeOf(rotation.x);
  auto table = [&](const Signed &source) {
    // findTimeAxis has composed each of the two digits.
    Layout layout = compose({axes[time], axes.back()}, source.term.layout()).value_or(Layout());
    Value whole = Term(source.term.value(), layout).build(b, {shape[time], rotation.tableWidth});
    Value half = b.slice(whole, 1, 0, shape.back() / 2);
    return source.negative ? b.op<NegOp>(half) : half;
  };
  Value cos = table(rotation.cos);
  Value sin = table(rotation.sin);
  if (shape.size() == 4 && time == 2) {
    const Shape swap{0, 2, 1, 3};
    return b.transpose(b.op<RopeOp>(b.transpose(rotation.x, swap), cos, sin), swap);
  }
  Shape heads{product(shape.take_front(time)), shape[time],
              product(shape.drop_front(time + 1).drop_back()), shape.back()};
  return b.op<RopeOp>(b.reshape(rotation.x, heads), cos, sin);
}

void raiseRope(Operation *op, const Rules &rules) {
  if (!isa<ConcatOp, AddOp, SubOp>(op) || rankOf(op->getResult(0)) < 2 ||
      !rules.enabled(rule::RaiseRope))
    return;
  auto concat = dyn_cast<ConcatOp>(op);
  std::optional<Rotation> rotation = concat ? matchByHalves(concat, rules) : matchBySwap(op, rules);
  if (!rotation)
    return;
  Shape shape(shapeOf(rotation->x));
  shape.back() = rotation->tableWidth;
  Layout axes = rowMajor(shape);
  std::optional<int64_t> time = findTimeAxis(*rotation, axes);
  if (!time)
    return rules.declined(op, rule::RaiseRope, "the tables change along more than time and width");
  rules.fired(op, rule::RaiseRope, Twine(shape[*time]) + " positions");
  replaceWith(op, [&](Build &b) { return buildRope(b, *rotation, axes, *time); });
}

} // namespace nc
