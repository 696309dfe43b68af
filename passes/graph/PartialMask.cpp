// Finds a range that holds all the keys that a score function can leave visible, whatever the
// tensors that it reads. The function is evaluated at the corners of its thresholds, with an
// interval for each value that the positions do not settle.
#include "passes/graph/Mask.h"

#include "dialect/ir/Build.h"
#include "passes/graph/Simplify.h"
#include "passes/graph/Thresholds.h"

#include <cmath>

using namespace mlir;

namespace nc {
namespace {

/// A number in [low, high]. Unless that is `exact`, an unknown of ordinary size is added to it.
struct Guess {
  double low = 0, high = 0;
  bool exact = false;

  static Guess of(double number) { return {number, number, true}; }
  bool isNumber() const { return exact && low == high; }
  Guess negated() const { return {-high, -low, exact}; }
};

constexpr Guess EitherTruth{0, 1, true};

bool isTruth(Value value) { return typeOf(value).getElementType().isInteger(1); }

Guess compare(Predicate predicate, Guess a, Guess b) {
  if (!a.exact || !b.exact)
    return EitherTruth;
  if (predicate == Predicate::Gt || predicate == Predicate::Ge)
    std::swap(a, b);
  auto truth = [](bool must, bool may) { return Guess{must ? 1.0 : 0.0, may ? 1.0 : 0.0, true}; };
  bool same = a.isNumber() && b.isNumber() && a.low == b.low;
  bool apart = a.high < b.low || b.high < a.low;
  if (predicate == Predicate::Eq || predicate == Predicate::Ne)
    return predicate == Predicate::Eq ? truth(same, !apart) : truth(apart, !same);
  if (predicate == Predicate::Lt || predicate == Predicate::Gt)
    return truth(a.high < b.low, a.low < b.high);
  return truth(a.high <= b.low, a.low <= b.high);
}

Guess scale(Guess x, double factor) {
  Guess result{x.low * factor, x.high * factor, x.exact || factor == 0};
  if (factor < 0)
    std::swap(result.low, result.high);
  return result;
}

Guess evaluate(Operation *op, ArrayRef<Guess> x) {
  Value result = op->getResult(0);
  bool isFloat = typeOf(result).getElementType().isF32();
  if (std::optional<double> number = splatValue(result))
    return Guess::of(*number);
  Guess a = x.front(), b = x.back();
  bool exact = a.exact && b.exact;
  if (auto comparison = dyn_cast<CompareOp>(op))
    return compare(comparison.getPredicate(), a, b);
  if (isa<SelectOp>(op) && a.isNumber())
    return a.low != 0 ? x[1] : b;
  if (isa<SelectOp>(op))
    return {std::min(x[1].low, b.low), std::max(x[1].high, b.high), x[1].exact && b.exact};
  if (isa<ConvertOp>(op) && isTruth(result))
    return compare(Predicate::Ne, a, Guess::of(0));
  if (isa<StopGradientOp>(op) || (isa<ConvertOp>(op) && (isFloat || isTruth(op->getOperand(0)))))
    return a;
  if (isa<NotOp>(op))
    return {1 - a.high, 1 - a.low, true};
  if (isa<AndOp, MinOp>(op))
    return {std::min(a.low, b.low), std::min(a.high, b.high), exact};
  if (isa<OrOp, MaxOp>(op))
    return {std::max(a.low, b.low), std::max(a.high, b.high), exact};
  if (isa<NegOp>(op))
    return a.negated();
  if (isa<SubOp>(op))
    b = b.negated();
  if (isa<AddOp, SubOp>(op))
    return {a.low + b.low, a.high + b.high, exact || a.high + b.high == -INFINITY};
  if (isa<MulOp>(op) && (a.isNumber() || b.isNumber()))
    return b.isNumber() ? scale(a, b.low) : scale(b, a.low);
  if (isa<DivOp>(op) && isFloat && b.isNumber() && b.low != 0)
    return scale(a, 1 / b.low);
  if (isa<LogOp>(op) && a.exact)
    return {std::log(a.low), std::log(a.high), true};
  return isTruth(result) ? EitherTruth : Guess();
}

/// What is left of a guess once a kernel has rounded or wrapped the value.
Guess stored(Guess x, Value value) {
  if (std::isnan(x.low) || std::isnan(x.high))
    return {};
  if (!typeOf(value).getElementType().isF32())
    return x.low >= INT32_MIN && x.high <= INT32_MAX ? x : Guess();
  return x.exact ? Guess{static_cast<float>(x.low), static_cast<float>(x.high), true} : x;
}

class PartialMask {
public:
  explicit PartialMask(AttentionOp op)
      : score(op.getScore().front()), queries(shapeOf(op.getQ())[1]), keys(shapeOf(op.getK())[1]),
        thresholds(score, queries, keys) {
    for (CompareOp comparison : score.getOps<CompareOp>())
      if (thresholds.add(comparison))
        settled.insert(comparison);
  }

  /// A range outside which every score is at most `floor`.
  KeyRange rangeAbove(double floor) {
    auto isSeen = [&](Point point) {
      return guessAt(point).lookup(score.back().getOperand(0)).high > floor;
    };
    auto holdsAll = [&](const KeyRange &range) {
      thresholds.add(range);
      return range.window.value_or(1) >= 1 && llvm::all_of(thresholds.corners(), [&](Point point) {
               return sees(range, point) || !isSeen(point);
             });
    };
    KeyRange range = thresholds.guessRange(isSeen);
    if (holdsAll(range))
      return range;
    int64_t farthest = 0;
    for (Point point : thresholds.corners())
      if (isSeen(point))
        farthest = std::max(farthest, point.query - point.key);
    range = {.causal = range.causal, .offset = range.causal ? range.offset : 0};
    if (farthest < queries - 1)
      range.window = farthest + 1 + range.offset;
    return holdsAll(range) ? range : KeyRange();
  }

  /// Replaces each truth that is the same throughout `range`.
  void foldWithin(const KeyRange &range) {
    thresholds.add(range);
    DenseMap<Value, Guess> hulls;
    for (Point point : thresholds.corners())
      if (sees(range, point))
        for (auto [value, guess] : guessAt(point)) {
          Guess &hull = hulls.try_emplace(value, guess).first->second;
          hull = {std::min(hull.low, guess.low), std::max(hull.high, guess.high), true};
        }
    for (Operation &op : score.without_terminator()) {
      Value truth = op.getResult(0);
      if (!isTruth(truth) || !hulls.lookup(truth).isNumber())
        continue;
      OpBuilder builder(&op);
      truth.replaceAllUsesWith(Build(builder, op.getLoc()).like(truth, hulls.lookup(truth).low));
    }
    simplify(score);
  }

private:
  DenseMap<Value, Guess> guessAt(Point point) const {
    DenseMap<Value, Guess> guesses;
    for (Value argument : score.getArguments())
      guesses[argument] = isTruth(argument) ? EitherTruth : Guess();
    for (Operation &op : score.without_terminator()) {
      auto operands =
          llvm::map_to_vector(op.getOperands(), [&](Value x) { return guesses.lookup(x); });
      guesses[op.getResult(0)] = settled.contains(&op)
                                     ? Guess::of(thresholds.holds(cast<CompareOp>(op), point))
                                     : stored(evaluate(&op, operands), op.getResult(0));
    }
    return guesses;
  }

  Block &score;
  int64_t queries, keys;
  Thresholds thresholds;
  DenseSet<Operation *> settled;
};

} // namespace

void narrowKeys(AttentionOp op) {
  simplify(op.getScore().front());
  PartialMask mask(op);
  KeyRange range = mask.rangeAbove(-INFINITY);
  if (range.hidesKeys()) {
    mask.foldWithin(range);
    setRange(op, range);
  }
}

KeyRange likelyKeys(AttentionOp op) {
  KeyRange own = KeyRange::of(op);
  return own.hidesKeys() || own.offset != 0 ? own : PartialMask(op).rangeAbove(HiddenScore);
}

} // namespace nc
