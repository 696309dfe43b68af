// The rule that raises RoPE, from either of its two spellings:
//   concat(low * cos - high * sin, low * sin + high * cos)
//   x * concat(cos, cos) + concat(-high, low) * concat(sin, sin)
// The halves may be those of a range of a wider tensor, as in partial RoPE. Interleaved pairs are
// halves of length 1, in a tensor whose last axis has been split into pairs.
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

/// A range of the last axis of `source`. nc-simplify merges a slice of a slice, so the range that
/// is turned may have no value of its own.
struct Columns {
  Value source;
  int64_t start, count;
  bool operator==(const Columns &) const = default;

  Columns next() const { return {source, start + count, count}; }
  Columns doubled() const { return {source, start, 2 * count}; }
};

/// A match: `x` turned by two tables, which are `tableWidth` wide and repeated like `x`.
struct Rotation {
  Columns x;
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

/// The columns that `term` holds in order.
static std::optional<Columns> columnsOf(const Term &term) {
  auto slice = term.as<SliceOp>();
  if (!slice || !term.inOrder() || slice.getAxis() != rankOf(slice) - 1)
    return std::nullopt;
  return Columns{slice.getInput(), slice.getStart(), shapeOf(slice).back()};
}

static bool holds(const Term &term, const Columns &columns) {
  return columns.count == shapeOf(columns.source).back() ? term == Term(columns.source)
                                                         : columnsOf(term) == columns;
}

static bool joinsHalves(ConcatOp op) {
  return op && op.getNumOperands() == 2 && op.getAxis() == rankOf(op) - 1 &&
         op.getOperand(0).getType() == op.getOperand(1).getType();
}

/// Matches two neighbouring operands of a concat along the last axis.
static std::optional<Rotation> matchByHalves(ConcatOp op, unsigned index, const Rules &rules) {
  Value part = op.getOperand(index);
  if (op.getAxis() != rankOf(op) - 1 || part.getType() != op.getOperand(index + 1).getType())
    return std::nullopt;
  Term first(part);
  Term second(op.getOperand(index + 1));
  auto times = [&](const Term &sum, const Columns &columns) {
    return findProduct(sum, [&](const Term &t) { return columnsOf(t) == columns; });
  };
  // A table may be a slice too, so the low half is the one whose neighbour is multiplied.
  std::optional<Columns> half;
  auto low = findProduct(first, [&](const Term &t) {
    half = columnsOf(t);
    return half && half->count == shapeOf(part).back() && times(first, half->next()) &&
           times(second, *half) && times(second, half->next());
  });
  if (!low)
    return std::nullopt;
  auto high = times(first, half->next());
  auto secondLow = times(second, *half);
  auto secondHigh = times(second, half->next());
  if (low->table.term == high->data || secondLow->table.term == secondHigh->data)
    return std::nullopt;
  if (low->table != secondHigh->table || high->table != secondLow->table.negatedIf(true)) {
    rules.declined(op, rule::RaiseRope, "the four products do not form a rotation");
    return std::nullopt;
  }
  return Rotation{half->doubled(), low->table, secondLow->table, half->count};
}

static constexpr int MaxTableDepth = 8;

/// Whether the two halves of each row of `term` are equal by construction.
static bool halvesAgree(const Term &term, int64_t half, int depth = 0) {
  std::optional<Layout> step = compose({{2, half}}, term.layout());
  if (term.splat() || (step && isRepeated(*step)))
    return true;
  if (auto concat = term.as<ConcatOp>())
    return joinsHalves(concat) && concat.getOperand(0) == concat.getOperand(1) &&
           term.keepsRows(2 * half);
  if (auto constant = term.as<ConstantOp>(); constant && term.keepsRows(2 * half)) {
    auto numbers = llvm::to_vector(constant.getValue().getValues<Attribute>());
    return llvm::all_of(llvm::seq<int64_t>(std::ssize(numbers)), [&](int64_t i) {
      return i % (2 * half) < half || numbers[i] == numbers[i - half];
    });
  }
  // Some rows of a longer table.
  if (auto slice = term.as<SliceOp>(); slice && depth < MaxTableDepth)
    return slice.getAxis() != rankOf(slice) - 1 && term.keepsRows(2 * half) &&
           halvesAgree(Term(slice.getInput()), half, depth + 1);
  if (depth == MaxTableDepth || !term.op())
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
  auto swapped = findProduct(sum, [&](const Term &t) {
    auto concat = t.as<ConcatOp>();
    if (!joinsHalves(concat) || !t.inOrder())
      return false;
    std::optional<Columns> half = columnsOf(Signed(Term(concat.getOperand(1))).term);
    return half && 2 * half->count == shapeOf(concat).back() &&
           columnsOf(Signed(Term(concat.getOperand(0))).term) == half->next();
  });
  if (!swapped)
    return std::nullopt;
  Signed high(Term(swapped->data.op()->getOperand(0)));
  Signed low(Term(swapped->data.op()->getOperand(1)));
  Columns x = columnsOf(low.term)->doubled();
  auto straight = findProduct(sum, [&](const Term &t) { return holds(t, x); });
  if (!straight || straight->table.term == swapped->data)
    return std::nullopt;
  int64_t width = x.count;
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

namespace {

/// How a rotation is read as RoPE.
struct Arrangement {
  /// Of the tensor that is turned, with a whole head on the last axis.
  Shape shape;
  /// For each of those axes, the digit that numbers the tables' elements along it.
  Layout axes;
  int64_t time;
  bool isInterleaved;
};

} // namespace

static std::optional<Arrangement> arrange(const Rotation &rotation) {
  Shape shape(shapeOf(rotation.x.source));
  shape.back() = rotation.tableWidth;
  Layout axes = rowMajor(shape);
  shape.back() = rotation.x.count;
  if (std::optional<int64_t> time = findTimeAxis(rotation, axes))
    return Arrangement{shape, axes, *time, false};
  if (rotation.x.count != 2 || shape.size() < 3 ||
      !compose(axes.back(), rotation.cos.term.layout()) ||
      !compose(axes.back(), rotation.sin.term.layout()))
    return std::nullopt;
  shape.pop_back();
  shape.back() *= 2;
  axes.pop_back();
  if (std::optional<int64_t> time = findTimeAxis(rotation, axes))
    return Arrangement{shape, axes, *time, true};
  return std::nullopt;
}

/// Reads each row of `x` as a matrix of so many `columns`, and transposes it.
static Value transposeRows(Build &b, Value x, int64_t columns) {
  Shape shape(shapeOf(x));
  shape.back() /= columns;
  shape.push_back(columns);
  return b.reshape(b.flip(b.reshape(x, shape)), shapeOf(x));
}

static Value buildRope(Build &b, const Rotation &rotation, const Arrangement &arrangement) {
  const Shape &shape = arrangement.shape;
  int64_t time = arrangement.time, half = shape.back() / 2;
  auto table = [&](const Signed &source) {
    // A term holds all of its value, so a doubled table is built whole and then cut.
    Layout axes{arrangement.axes[time], arrangement.axes.back()};
    if (arrangement.isInterleaved)
      axes.push_back({rotation.tableWidth, 1});
    Shape sizes = llvm::map_to_vector<6>(axes, [](Digit digit) { return digit.size; });
    // `arrange` has composed each of the digits.
    std::optional<Layout> layout = compose(axes, source.term.layout());
    Value whole = Term(source.term.value(), layout.value_or(Layout())).build(b, sizes);
    Value kept = b.slice(whole, rankOf(whole) - 1, 0, rotation.x.count / 2);
    kept = b.reshape(kept, {shape[time], half});
    return source.negative ? b.op<NegOp>(kept) : kept;
  };
  Value cos = table(rotation.cos);
  Value sin = table(rotation.sin);
  Value x = rotation.x.source;
  x = b.reshape(b.slice(x, rankOf(x) - 1, rotation.x.start, rotation.x.count), shape);
  bool swaps = shape.size() == 4 && time == 2;
  const Shape swap{0, 2, 1, 3};
  x = swaps ? b.transpose(x, swap)
            : b.reshape(x, {product(ArrayRef(shape).take_front(time)), shape[time],
                            product(ArrayRef(shape).drop_front(time + 1).drop_back()), 2 * half});
  if (arrangement.isInterleaved)
    x = transposeRows(b, b.op<RopeOp>(transposeRows(b, x, 2), cos, sin), half);
  else
    x = b.op<RopeOp>(x, cos, sin);
  return swaps ? b.transpose(x, swap) : x;
}

void raiseRope(Operation *op, const Rules &rules) {
  if (!isa<ConcatOp, AddOp, SubOp>(op) || rankOf(op->getResult(0)) < 2 ||
      !rules.enabled(rule::RaiseRope))
    return;
  auto concat = dyn_cast<ConcatOp>(op);
  std::optional<Rotation> rotation = concat ? std::nullopt : matchBySwap(op, rules);
  // The columns that are not turned may be joined by the same concat.
  unsigned next = 0;
  while (concat && !rotation && next + 1 < op->getNumOperands())
    rotation = matchByHalves(concat, next++, rules);
  if (!rotation || rankOf(rotation->x.source) < 2)
    return;
  std::optional<Arrangement> arrangement = arrange(*rotation);
  if (!arrangement)
    return rules.declined(op, rule::RaiseRope, "the tables change along more than time and width");
  rules.fired(op, rule::RaiseRope,
              Twine(arrangement->shape[arrangement->time]) + " positions" +
                  (arrangement->isInterleaved ? ", in interleaved pairs" : ""));
  replaceWith(op, [&](Build &b) {
    Value turned = buildRope(b, *rotation, *arrangement);
    if (!concat || op->getNumOperands() == 2)
      return turned;
    Shape shape(shapeOf(concat));
    shape.back() = rotation->x.count;
    SmallVector<Value> parts(op->getOperands());
    parts[next - 1] = b.reshape(turned, shape);
    parts.erase(parts.begin() + next);
    return b.concat(parts, concat.getAxis());
  });
}

} // namespace nc
