// Proves that the masks in a score function are a range of keys, in a time that does not depend on
// the lengths. Each comparison in a mask must be a threshold (Thresholds.h), so two masks are equal
// if they agree at the corners.
#include "passes/graph/Mask.h"

#include "passes/graph/Simplify.h"
#include "passes/graph/Term.h"
#include "passes/graph/Thresholds.h"

#include "dialect/analysis/Bounds.h"
#include "dialect/ir/Attention.h"
#include "mlir/IR/IRMapping.h"

#include <cfloat>
#include <cmath>
#include <set>

using namespace mlir;

namespace nc {

namespace {

/// The keys that are seen where `condition` is `seen`.
struct Mask {
  Value condition;
  bool seen;
  /// What the score loses elsewhere.
  double depth = 0;
};

/// The conjunction of some masks, as a function of the query and the key.
class Visibility {
public:
  Visibility(Block &score, int64_t queries, int64_t keys) : thresholds(score, queries, keys) {}

  /// Returns whether the mask is made of thresholds.
  bool add(Mask mask) {
    masks.push_back(mask);
    return collect(mask.condition);
  }

  bool sees(Point point) {
    for (Operation *op : steps)
      truths[op->getResult(0)] = evaluate(op, point);
    return llvm::all_of(masks, [&](Mask mask) { return truths[mask.condition] == mask.seen; });
  }

  Thresholds thresholds;

private:
  /// Lists the ops that compute `condition`, operands first.
  bool collect(Value condition) {
    Operation *op = condition.getDefiningOp();
    if (!truths.try_emplace(condition).second)
      return true;
    if (auto compare = dyn_cast<CompareOp>(op)) {
      if (!thresholds.add(compare))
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
    return compare ? thresholds.holds(compare, point) : splatValue(op->getResult(0)) != 0.0;
  }

  SmallVector<Mask> masks;
  SmallVector<Operation *> steps;
  DenseMap<Value, bool> truths;
};

} // namespace

static bool isHidden(Value x, double scale) {
  return splatValue(x).value_or(0) * scale <= HiddenScore;
}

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
  if (!mask || !std::isfinite(scaled->factor) || scaled->factor * scale > HiddenScore)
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
    if (!isBounded && (std::abs(splatValue(result).value_or(0)) >= -HiddenScore ||
                       llvm::any_of(op.getOperands(), [&](Value x) { return huge.contains(x); })))
      huge.insert(result);
  }
  return huge.contains(score.back().getOperand(0));
}

/// Whether `masks` hide just the keys outside a range, and leave each query some.
static bool findRange(Block &score, ArrayRef<Mask> masks, int64_t queries, int64_t keys,
                      KeyRange &range) {
  Visibility visibility(score, queries, keys);
  if (!llvm::all_of(masks, [&](Mask mask) { return visibility.add(mask); }))
    return false;

  range = visibility.thresholds.guessRange([&](Point point) { return visibility.sees(point); });
  visibility.thresholds.add(range);
  std::set<int64_t> rows;
  std::set<int64_t> rowsWithKeys;
  bool agrees = range.window.value_or(1) >= 1;
  for (Point point : visibility.thresholds.corners()) {
    bool seen = visibility.sees(point);
    agrees &= seen == sees(range, point);
    rows.insert(point.query);
    if (seen)
      rowsWithKeys.insert(point.query);
  }
  // The softmax of a row without keys is even or NaN, where a range gives 0.
  return agrees && rows == rowsWithKeys;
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
  isComplete = !scoreReadsCaptures(rest);
  takeMasks(block.back().getOpOperand(0), 1, masks);
  isComplete &= !holdsHiddenScore(block);
  if (isComplete && !masks.empty()) {
    isComplete = findRange(block, masks, queries, keys, range);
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
  op.getScore().takeBody(rest);
  setRange(op, range);
  return true;
}

void setRange(AttentionOp op, const KeyRange &range) {
  op.setCausal(range.causal);
  op.setWindow(range.window);
  op.setLeading(range.leading);
  op.setOffset(range.offset);
  // The region was written for the query's index, and is given its position.
  if (range.offset != 0) {
    OpBuilder builder = OpBuilder::atBlockBegin(&op.getScore().front());
    Value position = op.getScore().getArgument(2);
    Value index = Build(builder, op.getLoc()).add(position, static_cast<double>(-range.offset));
    position.replaceAllUsesExcept(index, index.getDefiningOp());
  }
}

} // namespace nc
