// Proves that the masks in a score function are a range of keys, in a time that does not depend on
// the lengths.
//
// Each comparison in a mask must be a threshold on the query i, the key j, or i - j. These draw
// straight lines across the scores, and the mask is constant between them. So two masks are equal
// if they agree next to each point where two lines meet.
#include "passes/graph/Mask.h"

#include "passes/graph/Simplify.h"
#include "passes/graph/Term.h"

#include "dialect/analysis/Bounds.h"
#include "dialect/ir/KeyMask.h"
#include "mlir/IR/IRMapping.h"

#include <cfloat>
#include <cmath>
#include <set>

using namespace mlir;

namespace nc {

/// A constant this low is taken for a mask.
static constexpr double Hidden = -1e7;
static constexpr size_t MaxLines = 32;

namespace {

/// The keys that are seen where `condition` is `seen`.
struct Mask {
  Value condition;
  bool seen;
  /// What the score loses elsewhere.
  double depth = 0;
};

/// `query * i + key * j + constant`.
struct Linear {
  double query = 0, key = 0, constant = 0;

  bool isConstant() const { return query == 0 && key == 0; }
  Linear times(double n) const { return {query * n, key * n, constant * n}; }
  Linear plus(const Linear &x) const {
    return {query + x.query, key + x.key, constant + x.constant};
  }
};

struct Point {
  int64_t query, key;
};

/// The thresholds on i, on j and on i - j.
struct Lines {
  std::set<int64_t> queries, keys, distances;
};

/// The conjunction of some masks, as a function of the query and the key.
class Visibility {
public:
  Visibility(Block &score, int64_t queries, int64_t keys) : queries(queries), keys(keys) {
    linear[score.getArgument(2)] = {.query = 1};
    linear[score.getArgument(3)] = {.key = 1};
    for (Operation &op : score.without_terminator())
      if (std::optional<Linear> form = linearOf(&op); form && isExact(*form, op.getResult(0)))
        linear[op.getResult(0)] = *form;
  }

  /// Returns whether the mask is made of thresholds.
  bool add(Mask mask) {
    masks.push_back(mask);
    return collect(mask.condition) &&
           lines.queries.size() + lines.keys.size() + lines.distances.size() <= MaxLines;
  }

  bool sees(Point point) {
    for (Operation *op : steps)
      truths[op->getResult(0)] = evaluate(op, point);
    return llvm::all_of(masks, [&](Mask mask) { return truths[mask.condition] == mask.seen; });
  }

  /// Points, row by row, that include the corners of each area between the lines.
  SmallVector<Point> corners() const {
    auto addAround = [](std::set<int64_t> &set, int64_t at, int64_t reach, int64_t limit) {
      for (int64_t near = at - reach; near <= at + reach; ++near)
        set.insert(std::clamp<int64_t>(near, 0, limit - 1));
    };
    std::set<int64_t> columns{0, keys - 1};
    for (int64_t key : lines.keys)
      addAround(columns, key, 1, keys);
    std::set<int64_t> rows{0, queries - 1};
    for (int64_t query : lines.queries)
      addAround(rows, query, 1, queries);
    for (int64_t distance : lines.distances)
      for (int64_t key : columns)
        addAround(rows, key + distance, 1, queries);
    SmallVector<Point> points;
    for (int64_t query : rows) {
      std::set<int64_t> row = columns;
      for (int64_t distance : lines.distances)
        addAround(row, query - distance, 1, keys);
      for (int64_t key : row)
        points.push_back({query, key});
    }
    return points;
  }

  Lines lines;

private:
  std::optional<Linear> linearOf(Operation *op) const {
    if (std::optional<double> number = splatValue(op->getResult(0)))
      return Linear{.constant = *number};
    SmallVector<Linear, 2> x;
    for (Value operand : op->getOperands()) {
      if (!linear.contains(operand))
        return std::nullopt;
      x.push_back(linear.lookup(operand));
    }
    if (isa<ConvertOp>(op) && !x[0].isConstant())
      return x[0];
    if (isa<NegOp>(op))
      return x[0].times(-1);
    if (isa<AddOp, SubOp>(op))
      return x[0].plus(x[1].times(isa<AddOp>(op) ? 1 : -1));
    if (isa<MulOp>(op) && x[1].isConstant())
      return x[0].times(x[1].constant);
    return std::nullopt;
  }

  /// Whether `value` holds the form with no rounding and no wrapping.
  bool isExact(const Linear &form, Value value) const {
    Type element = typeOf(value).getElementType();
    if (element.isInteger(1))
      return false;
    if (splatValue(value))
      return std::isfinite(form.constant);
    double size = std::abs(form.query) * static_cast<double>(queries) +
                  std::abs(form.key) * static_cast<double>(keys) + std::abs(form.constant);
    return size < (element.isF32() ? 0x1p24 : 0x1p31) &&
           llvm::all_of(
               std::array{form.query, form.key, form.constant},
               [](double n) { return n == std::trunc(n); });
  }

  Linear difference(CompareOp op) const {
    return linear.lookup(op.getLhs()).plus(linear.lookup(op.getRhs()).times(-1));
  }

  bool addLine(const Linear &form) {
    auto crossing = [&](double slope) {
      return static_cast<int64_t>(std::clamp(std::floor(-form.constant / slope), -0x1p40, 0x1p40));
    };
    if (form.isConstant())
      return true;
    if (form.key == 0)
      lines.queries.insert(crossing(form.query));
    else if (form.query == 0)
      lines.keys.insert(crossing(form.key));
    else if (form.query == -form.key)
      lines.distances.insert(crossing(form.query));
    else
      return false;
    return true;
  }

  /// Lists the ops that compute `condition`, operands first.
  bool collect(Value condition) {
    Operation *op = condition.getDefiningOp();
    if (!truths.try_emplace(condition).second)
      return true;
    if (auto compare = dyn_cast<CompareOp>(op)) {
      if (!linear.contains(compare.getLhs()) || !linear.contains(compare.getRhs()) ||
          !addLine(difference(compare)))
        return false;
    } else if (!isa<AndOp, OrOp, NotOp, SelectOp, ConstantOp>(op) ||
               !llvm::all_of(op->getOperands(), [&](Value x) { return collect(x); })) {
      return false;
    }
    steps.push_back(op);
    return true;
  }

  bool evaluate(Operation *op, Point point) const {
    auto operand = [&](unsigned index) { return truths.lookup(op->getOperand(index)); };
    if (isa<AndOp>(op))
      return operand(0) && operand(1);
    if (isa<OrOp>(op))
      return operand(0) || operand(1);
    if (isa<NotOp>(op))
      return !operand(0);
    if (isa<SelectOp>(op))
      return operand(operand(0) ? 1 : 2);
    auto compare = dyn_cast<CompareOp>(op);
    if (!compare)
      return splatValue(op->getResult(0)) != 0.0;
    Linear form = difference(compare);
    double x = form.query * static_cast<double>(point.query) +
               form.key * static_cast<double>(point.key) + form.constant;
    // In the order of Predicate.
    return std::array{x == 0, x != 0, (x < 0), x <= 0, (x > 0), x >= 0}[static_cast<size_t>(
        compare.getPredicate())];
  }

  int64_t queries, keys;
  DenseMap<Value, Linear> linear;
  SmallVector<Mask> masks;
  SmallVector<Operation *> steps;
  DenseMap<Value, bool> truths;
};

} // namespace

static bool isHidden(Value x, double scale) { return splatValue(x).value_or(0) * scale <= Hidden; }

/// Reads `x` as 1 where keys are hidden and 0 elsewhere.
static std::optional<Mask> matchIndicator(Value x) {
  auto complement = x.getDefiningOp<SubOp>();
  bool seen = complement && splatValue(complement.getLhs()) == 1.0;
  auto convert = (seen ? complement.getRhs() : x).getDefiningOp<ConvertOp>();
  if (!convert || !typeOf(convert.getInput()).getElementType().isInteger(1))
    return std::nullopt;
  return Mask{convert.getInput(), seen};
}

/// Removes from the sum that `use` reads each choice between a score and minus infinity. The score
/// is `scale` times that sum.
static void takeMasks(OpOperand &use, double scale, SmallVectorImpl<Mask> &masks) {
  Operation *op = use.get().getDefiningOp();
  if (auto select = dyn_cast_if_present<SelectOp>(op)) {
    bool seen = isHidden(select.getOnFalse(), scale);
    if (!seen && !isHidden(select.getOnTrue(), scale))
      return;
    double low = *splatValue(seen ? select.getOnFalse() : select.getOnTrue());
    masks.push_back({select.getCondition(), seen, -low * scale});
    use.set(seen ? select.getOnTrue() : select.getOnFalse());
    if (select->use_empty())
      select.erase();
    return takeMasks(use, scale, masks);
  }
  // An op that has another user must keep its value.
  if (!op || !op->hasOneUse())
    return;
  if (isa<AddOp, SubOp>(op)) {
    takeMasks(op->getOpOperand(0), scale, masks);
    return takeMasks(op->getOpOperand(1), isa<AddOp>(op) ? scale : -scale, masks);
  }
  std::optional<Scaled> scaled = matchScaled(Term(use.get()));
  if (!scaled || scaled->term.value() != op->getOperand(0))
    return;
  std::optional<Mask> mask = matchIndicator(op->getOperand(0));
  if (!mask || !std::isfinite(scaled->factor) || scaled->factor * scale > Hidden)
    return takeMasks(op->getOpOperand(0), scaled->factor * scale, masks);
  masks.push_back({mask->condition, mask->seen, -scaled->factor * scale});
  OpBuilder builder(op);
  use.set(Build(builder, op->getLoc()).like(use.get(), 0));
}

/// Whether a constant like minus infinity may still reach the score. A row of such scores may be
/// NaN, where nc.attention gives 0.
static bool holdsHiddenScore(Block &score) {
  DenseSet<Value> huge;
  for (Operation &op : score.without_terminator()) {
    Value result = op.getResult(0);
    bool isBounded =
        isa<TanhOp, SoftcapOp, SigmoidOp, ErfOp>(op) || !typeOf(result).getElementType().isF32();
    if (!isBounded && (std::abs(splatValue(result).value_or(0)) >= -Hidden ||
                       llvm::any_of(op.getOperands(), [&](Value x) { return huge.contains(x); })))
      huge.insert(result);
  }
  return huge.contains(score.back().getOperand(0));
}

static bool sees(const KeyRange &range, Point point) {
  HostMask mask(range);
  return mask.sees(mask.positionOf(point.query), point.key).value_or(true);
}

/// The only range that could be equal to the mask.
static KeyRange guessRange(Visibility &visibility, int64_t keys) {
  SmallVector<Point> hidden;
  int64_t ahead = 0;
  for (Point point : visibility.corners()) {
    if (visibility.sees(point))
      ahead = std::max(ahead, point.key - point.query);
    else
      hidden.push_back(point);
  }
  KeyRange range;
  range.causal = ahead < keys - 1;
  int64_t nearest = INT64_MAX;
  int64_t first = INT64_MAX;
  for (Point point : hidden)
    if (point.key - point.query <= ahead) {
      nearest = std::min(nearest, point.query - point.key);
      first = std::min(first, point.key);
    }
  if (range.causal || nearest < 1)
    range.offset = ahead;
  if (first != INT64_MAX) {
    range.window = nearest + range.offset;
    range.leading = first;
  }
  return range;
}

/// Proves that `range` hides the same keys as `masks`. Returns why it cannot, or an empty string.
static StringRef findRange(Block &score, ArrayRef<Mask> masks, int64_t queries, int64_t keys,
                           KeyRange &range) {
  Visibility visibility(score, queries, keys);
  if (!llvm::all_of(masks, [&](Mask mask) { return visibility.add(mask); }))
    return "the mask is not made of comparisons of the query's and the key's position";

  range = guessRange(visibility, keys);
  visibility.lines.distances.insert({-range.offset, range.window.value_or(0) - range.offset});
  visibility.lines.keys.insert(range.leading);
  std::set<int64_t> rows;
  std::set<int64_t> rowsWithKeys;
  bool agrees = range.window.value_or(1) >= 1;
  for (Point point : visibility.corners()) {
    bool seen = visibility.sees(point);
    agrees &= seen == sees(range, point);
    rows.insert(point.query);
    if (seen)
      rowsWithKeys.insert(point.query);
  }
  // The softmax of such a row is even or NaN, where nc.attention gives 0.
  if (rows != rowsWithKeys)
    return "a query sees no key";
  return agrees ? "" : "the mask is not a causal range, a window and leading keys";
}

ScoreMask::ScoreMask(Region &score, int64_t queries, int64_t keys) {
  extract(score, queries, keys);
}

ScoreMask::ScoreMask(AttentionOp op) {
  if (!KeyRange::of(op).hidesKeys() && op.getOffset() == 0)
    extract(op.getScore(), shapeOf(op.getQ())[1], shapeOf(op.getK())[1]);
}

void ScoreMask::extract(Region &score, int64_t queries, int64_t keys) {
  IRMapping mapping;
  score.cloneInto(&rest, mapping);
  Block &block = rest.front();
  simplify(block);
  SmallVector<Mask> masks;
  takeMasks(block.back().getOpOperand(0), 1, masks);
  if (holdsHiddenScore(block)) {
    refusal = "a mask is applied in a form that is not known";
  } else if (!masks.empty()) {
    refusal = findRange(block, masks, queries, keys, range);
    depth = std::ranges::min(masks, {}, &Mask::depth).depth;
  }
}

/// Scores within +-b leave a hidden key `depth - 2 b` behind, and half of any mask gives it the
/// weight 0. Only scores whose difference overflows could make up for the lowest f32.
bool ScoreMask::holdsFor(std::optional<double> dotBound) {
  return depth >= FLT_MAX || 4 * Bounds(rest, dotBound).ofResult() <= depth;
}

std::optional<FiniteMask> ScoreMask::asFiniteMask() {
  for (int exponent = FLT_MAX_EXP - 8; exponent > 0; exponent -= 2)
    if (holdsFor(std::ldexp(1, exponent)))
      return FiniteMask{range, exponent};
  return std::nullopt;
}

bool ScoreMask::harden(AttentionOp op) {
  std::optional<APFloat> dots = op.getDotBound();
  if (!holdsFor(dots ? std::optional<double>(dots->convertToFloat()) : std::nullopt))
    return false;
  op.setCausal(range.causal);
  op.setWindow(range.window);
  op.setLeading(range.leading);
  op.setOffset(range.offset);
  op.getScore().takeBody(rest);

  // The region was written for the query's index, and is given its position.
  if (range.offset != 0) {
    OpBuilder builder = OpBuilder::atBlockBegin(&op.getScore().front());
    Value position = op.getScore().getArgument(2);
    Value index = Build(builder, op.getLoc()).add(position, static_cast<double>(-range.offset));
    position.replaceAllUsesExcept(index, index.getDefiningOp());
  }
  return true;
}

} // namespace nc
