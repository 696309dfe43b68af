#include "passes/graph/Thresholds.h"

#include "dialect/ir/KeyMask.h"

#include <cmath>

using namespace mlir;

namespace nc {

static constexpr size_t MaxLines = 32;

bool sees(const KeyRange &range, Point point) {
  HostMask mask(range);
  return mask.sees(mask.positionOf(point.query), point.key).value_or(true);
}

Thresholds::Thresholds(Block &score, int64_t queries, int64_t keys) : queries(queries), keys(keys) {
  linear[score.getArgument(2)] = {.query = 1};
  linear[score.getArgument(3)] = {.key = 1};
  for (Operation &op : score.without_terminator())
    if (std::optional<Linear> form = linearOf(&op); form && isExact(*form, op.getResult(0)))
      linear[op.getResult(0)] = *form;
}

std::optional<Linear> Thresholds::linearOf(Operation *op) const {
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

bool Thresholds::isExact(const Linear &form, Value value) const {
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

std::optional<Linear> Thresholds::formOf(Value value) const {
  auto found = linear.find(value);
  return found == linear.end() ? std::nullopt : std::optional(found->second);
}

std::optional<Linear> Thresholds::difference(CompareOp op) const {
  std::optional<Linear> lhs = formOf(op.getLhs()), rhs = formOf(op.getRhs());
  return lhs && rhs ? std::optional(lhs->plus(rhs->times(-1))) : std::nullopt;
}

bool Thresholds::add(CompareOp op) {
  std::optional<Linear> form = difference(op);
  if (!form || lines.queries.size() + lines.keys.size() + lines.distances.size() >= MaxLines)
    return false;
  auto crossing = [&](double slope) {
    return static_cast<int64_t>(std::clamp(std::floor(-form->constant / slope), -0x1p40, 0x1p40));
  };
  if (form->isConstant())
    return true;
  if (form->key == 0)
    lines.queries.insert(crossing(form->query));
  else if (form->query == 0)
    lines.keys.insert(crossing(form->key));
  else if (form->query == -form->key)
    lines.distances.insert(crossing(form->query));
  else
    return false;
  return true;
}

void Thresholds::add(const KeyRange &range) {
  lines.distances.insert({-range.offset, range.window.value_or(0) - range.offset});
  lines.keys.insert(range.leading);
}

bool Thresholds::holds(CompareOp op, Point point) const {
  Linear form = *difference(op);
  double x = form.query * static_cast<double>(point.query) +
             form.key * static_cast<double>(point.key) + form.constant;
  // In the order of Predicate.
  return std::array{
      x == 0, x != 0, (x < 0), x <= 0, (x > 0), x >= 0}[static_cast<size_t>(op.getPredicate())];
}

SmallVector<Point> Thresholds::corners() const {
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

KeyRange Thresholds::guessRange(function_ref<bool(Point)> isSeen) const {
  SmallVector<Point> hidden;
  int64_t ahead = 0;
  for (Point point : corners()) {
    if (isSeen(point))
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

} // namespace nc
