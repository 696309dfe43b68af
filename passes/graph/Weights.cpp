#include "passes/graph/Weights.h"

#include "dialect/ir/Rows.h"
#include "passes/graph/Raise.h"

#include <cmath>

using namespace mlir;

namespace nc {

/// Bounds each search, which keeps the pass linear.
static constexpr size_t MaxVisited = 96;
static constexpr size_t MaxSummands = 4;

static bool isPerRow(const Term &term, int64_t keys) {
  std::optional<Layout> digits = compose({{keys, 1}}, term.layout());
  return digits && isRepeated(*digits);
}

//===--- Sinks ---===//

static Value buildLogSumExp(Build &b, Value x) {
  if (shapeOf(x).back() == 1)
    return x;
  Value rowMax = maxLast(b, x);
  return b.add(rowMax, b.op<LogOp>(b.sumLast(b.op<ExpOp>(subtractFromRows(b, x, rowMax)))));
}

using Maker = std::function<Value(Build &)>;

/// `logit` builds, for each row, one more score that adds to the denominator alone.
static Weights withSink(Operation *op, const Term &scores, const Maker &logit) {
  return {op, Term(op->getResult(0)), scores, /*isGuarded=*/true,
          [=](Build &b, Value lse) -> Value {
            Value lead = b.sub(lse, b.reshape(logit(b), shapeOf(lse)));
            // Near 1, a sigmoid's gradient would lose the digits of a small sink's weight.
            Value rest = b.sub(b.like(lead, 1), b.op<SigmoidOp>(b.op<NegOp>(lead)));
            return b.select(b.compare(Predicate::Gt, lead, b.like(lead, 0)), rest,
                            b.op<SigmoidOp>(lead));
          }};
}

/// Builds a term that is the same along each row, with one element for each. Null for any other.
static Maker rowsOf(const Term &term, ArrayRef<int64_t> shape) {
  int64_t keys = shape.back();
  std::optional<Layout> rows = compose({{product(shape) / keys, keys}}, term.layout());
  if (!rows || !isPerRow(term, keys))
    return nullptr;
  return [=](Build &b) { return Term(term.value(), *rows).build(b, shape.drop_back()); };
}

/// A softmax over the scores and some more columns, whose weights `slice` drops.
static std::optional<Weights> matchDroppedColumns(SliceOp slice) {
  Term all(slice.getInput());
  auto softmax = all.as<SoftmaxOp>();
  int64_t width = shapeOf(slice.getInput()).back(), keys = shapeOf(slice).back();
  if (!softmax || !all.inOrder() || slice.getAxis() != rankOf(slice) - 1 ||
      shapeOf(softmax).back() != width)
    return std::nullopt;
  Term joined = withoutRowMax(Term(softmax.getInput()), width);
  if (!joined.op() || !joined.inOrder() || shapeOf(joined.value()).back() != width)
    return std::nullopt;
  int64_t last = rankOf(joined.value()) - 1;
  if (auto pad = joined.as<PadOp>(); pad && pad.getAxis() == last &&
                                     pad.getStart() == slice.getStart() &&
                                     shapeOf(pad.getInput()).back() == keys)
    return withSink(slice, Term(pad.getInput()), [=, type = typeOf(slice)](Build &b) {
      return b.splat(type.clone(type.getShape().drop_back()), std::log(width - keys));
    });
  auto concat = joined.as<ConcatOp>();
  if (!concat || concat.getAxis() != last)
    return std::nullopt;
  Value scores;
  SmallVector<Value> others;
  int64_t start = 0;
  for (Value part : concat.getInputs()) {
    if (start == slice.getStart() && shapeOf(part).back() == keys)
      scores = part;
    else
      others.push_back(part);
    start += shapeOf(part).back();
  }
  if (!scores || others.empty())
    return std::nullopt;
  return withSink(slice, Term(scores),
                  [=](Build &b) { return buildLogSumExp(b, b.concat(others, last)); });
}

/// The logit `z` if `extra` is `exp(z - shift)`. Without a shift, a positive number is one too.
static Maker matchSinkTerm(const Term &extra, std::optional<Term> shift, ArrayRef<int64_t> shape) {
  auto constant = [=](double logit) {
    return [=](Build &b) {
      return b.splat(RankedTensorType::get(shape.drop_back(), b.builder.getF32Type()), logit);
    };
  };
  if (!shift && extra.splat().value_or(0) > 0)
    return constant(std::log(*extra.splat()));
  if (!extra.as<ExpOp>())
    return nullptr;
  Term logit = extra.operand(0);
  if (shift && logit.as<NegOp>() && logit.operand(0) == shift)
    return constant(0);
  if (shift && !(logit.as<SubOp>() && logit.operand(1) == shift))
    return nullptr;
  return rowsOf(shift ? logit.operand(0) : logit, shape);
}

/// `exp(s - m) / (sum(exp(s - m)) + exp(z - m))`, in which `m` cancels whatever it is.
static std::optional<Weights> matchLargerDenominator(DivOp quotient) {
  ArrayRef<int64_t> shape = shapeOf(quotient);
  int64_t keys = shape.back();
  Term powers(quotient.getLhs()), denominator(quotient.getRhs());
  if (!powers.as<ExpOp>() || !denominator.as<AddOp>())
    return std::nullopt;
  Term scores = powers.operand(0);
  std::optional<Term> shift;
  if (scores.as<SubOp>() && !scores.operand(1).splat() && isPerRow(scores.operand(1), keys)) {
    shift = scores.operand(1);
    scores = scores.operand(0);
  }
  for (unsigned side : {0, 1})
    if (reducedRows(denominator.operand(side), Reduction::Sum, keys, keys) == powers)
      if (auto sink = matchSinkTerm(denominator.operand(1 - side), shift, shape))
        return withSink(quotient, scores, sink);
  return std::nullopt;
}

/// `exp(s - r)`, where `r` is made from the log-sum-exp of `s`, as `logaddexp(lse, sink)` is.
static std::optional<Weights> matchLargerNormalizer(ExpOp powers) {
  Term shifted(powers.getInput());
  Maker normalizer = shifted.as<SubOp>() ? rowsOf(shifted.operand(1), shapeOf(powers)) : nullptr;
  if (!normalizer)
    return std::nullopt;
  Weights weights{powers, Term(powers), shifted.operand(0), /*isGuarded=*/true,
                  [=](Build &b, Value lse) -> Value {
                    return b.op<ExpOp>(b.sub(lse, b.reshape(normalizer(b), shapeOf(lse))));
                  }};
  return findLogSumExps(weights).empty() ? std::nullopt : std::optional(weights);
}

static bool isZeros(Value part) { return Term(part).splat() == 0.0; }

MatmulOp dropZeroValues(MatmulOp mixer) {
  Value weights = mixer.getLhs(), values, padded = mixer.getRhs();
  auto softmax = Term(weights).as<SoftmaxOp>();
  int64_t axis = rankOf(padded) - 2, start = 0;
  if (!softmax || mixer->use_empty())
    return mixer;
  Term scores = withoutRowMax(Term(softmax.getInput()), shapeOf(softmax).back());
  if (auto pad = padded.getDefiningOp<PadOp>(); pad && pad.getAxis() == axis) {
    values = pad.getInput();
    start = pad.getStart();
  } else if (auto concat = padded.getDefiningOp<ConcatOp>();
             concat && concat.getAxis() == axis && concat->getNumOperands() == 2 &&
             llvm::any_of(concat.getInputs(), isZeros)) {
    bool zerosLead = isZeros(concat.getOperand(0));
    values = concat.getOperand(zerosLead);
    start = zerosLead ? shapeOf(concat.getOperand(0))[axis] : 0;
  }
  if (!values || !isa_and_nonnull<ConcatOp, PadOp>(scores.op()))
    return mixer;
  MatmulOp shorter;
  replaceWith(mixer, [&](Build &b) {
    Value kept = b.slice(weights, rankOf(weights) - 1, start, shapeOf(values)[axis]);
    return shorter = b.matmul(kept, values, mixer.getReads()).getDefiningOp<MatmulOp>();
  });
  return shorter;
}

Operation *divideBeforeMixing(Operation *op) {
  auto mixer = isa<DivOp>(op) ? op->getOperand(0).getDefiningOp<MatmulOp>() : nullptr;
  if (!mixer || !mixer->hasOneUse() || !mixer.getLhs().getDefiningOp<ExpOp>())
    return nullptr;
  Value powers = mixer.getLhs();
  Maker divisor = rowsOf(Term(op->getOperand(1)), shapeOf(mixer));
  bool isSummed = llvm::any_of(powers.getUsers(), llvm::IsaPred<ReduceOp>);
  if (!divisor || !isSummed)
    return nullptr;
  Value weights;
  replaceWith(op, [&](Build &b) {
    weights = b.div(powers, b.spread(divisor(b), shapeOf(powers)));
    return b.matmul(weights, mixer.getRhs(), mixer.getReads());
  });
  return weights.getDefiningOp();
}

//===--- Guards ---===//

/// Whether `flag` is true just where a score is hidden, or just where it is not. `ofRows` asks that
/// of all the scores of a row.
static std::optional<bool> meansHidden(const Term &flag, const Term &scores, int64_t keys,
                                       bool ofRows, size_t depth = 0) {
  auto inner = [&](const Term &term, bool flips) -> std::optional<bool> {
    std::optional<bool> found = meansHidden(term, scores, keys, ofRows, depth + 1);
    return found ? std::optional(*found != flips) : std::nullopt;
  };
  if (depth > MaxVisited)
    return std::nullopt;
  if (flag.as<NotOp>() || flag.as<ConvertOp>())
    return inner(flag.operand(0), flag.as<NotOp>());
  if (auto compare = flag.as<CompareOp>()) {
    Predicate predicate = compare.getPredicate();
    Term x = flag.operand(0);
    if (predicate != Predicate::Eq && predicate != Predicate::Ne && predicate != Predicate::Gt)
      return std::nullopt;
    if (flag.operand(1).splat() == 0.0)
      return inner(x, predicate == Predicate::Eq);
    bool readsScores = (ofRows ? reducedRows(x, Reduction::Max, keys, keys) : x) == scores;
    if (readsScores && flag.operand(1).splat() == -INFINITY)
      return predicate == Predicate::Eq;
    return std::nullopt;
  }
  // Whether any is seen.
  for (Reduction kind : {Reduction::Max, Reduction::Sum})
    if (std::optional<Term> each = ofRows ? reducedRows(flag, kind, keys, keys) : std::nullopt;
        each && meansHidden(*each, scores, keys, false, depth + 1) == false)
      return false;
  return std::nullopt;
}

static std::optional<Weights> matchUnguarded(const Term &term) {
  if (!term.inOrder() || rankOf(term.value()) < 2)
    return std::nullopt;
  if (auto softmax = term.as<SoftmaxOp>())
    return Weights{softmax, term, withoutRowMax(Term(softmax.getInput()), shapeOf(softmax).back())};
  if (auto slice = term.as<SliceOp>())
    return matchDroppedColumns(slice);
  if (auto quotient = term.as<DivOp>())
    return matchLargerDenominator(quotient);
  if (auto powers = term.as<ExpOp>())
    return matchLargerNormalizer(powers);
  return std::nullopt;
}

static std::optional<Weights> matchWeights(const Term &term, int depth = 0) {
  if (!term.as<SelectOp>())
    return matchUnguarded(term);
  // `nan_to_num` also replaces infinities, which no softmax gives.
  if (Term flag = term.operand(0);
      flag.as<CompareOp>() && depth < 2 && flag.as<CompareOp>().getPredicate() == Predicate::Eq &&
      std::isinf(flag.operand(1).splat().value_or(0)) && flag.operand(0) == term.operand(2)) {
    std::optional<Weights> weights = matchWeights(term.operand(2), depth + 1);
    if (weights)
      weights->term = term;
    return weights;
  }
  bool zeroIfTrue = term.operand(1).splat() == 0.0;
  if (!zeroIfTrue && term.operand(2).splat() != 0.0)
    return std::nullopt;
  std::optional<Weights> weights = matchUnguarded(term.operand(zeroIfTrue ? 2 : 1));
  if (!weights)
    return std::nullopt;
  Term flag = term.operand(0);
  auto compare = flag.as<CompareOp>();
  bool dropsNans = compare && flag.operand(0) == weights->term &&
                   flag.operand(1) == weights->term &&
                   compare.getPredicate() == (zeroIfTrue ? Predicate::Ne : Predicate::Eq);
  if (!dropsNans && meansHidden(flag, weights->scores, weights->shape().back(), true) != zeroIfTrue)
    return std::nullopt;
  weights->term = term;
  weights->isGuarded = true;
  return weights;
}

//===--- Mixtures ---===//

Value WeightStep::apply(Build &b, Value x, Value by) const {
  if (kind == Multiply || kind == Divide)
    return kind == Multiply ? b.mul(x, by) : b.div(x, by);
  Value zero = b.like(x, 0);
  return kind == KeepIf ? b.select(by, x, zero) : b.select(by, zero, x);
}

namespace {

class MixtureFinder {
public:
  bool holdsWeights(const Term &term) {
    if (!term.inOrder())
      return false;
    if (auto found = known.find(term.value()); found != known.end())
      return found->second;
    if (++visited > MaxVisited)
      return false;
    std::optional<Weights> weights = matchWeights(term);
    if (!first)
      first = weights;
    bool holds = weights || (isPointwise(term.op()) &&
                             llvm::any_of(llvm::seq(term.op()->getNumOperands()), [&](unsigned i) {
                               return holdsWeights(term.operand(i));
                             }));
    return known[term.value()] = holds;
  }

  /// Adds the summands of `term`, to which `after` is done. False if it is not linear.
  bool split(const Term &term, bool isNegated, SmallVector<WeightStep, 2> after) {
    if (term.splat() == 0.0)
      return true;
    if (!holdsWeights(term) || summands.size() == MaxSummands)
      return false;
    if (std::optional<Weights> weights = matchWeights(term)) {
      summands.push_back({*weights, isNegated, std::move(after)});
      return true;
    }
    auto through = [&](unsigned weighted, WeightStep::Kind kind, unsigned other) {
      SmallVector<WeightStep, 2> steps{{kind, term.operand(other)}};
      steps.append(after);
      return !holdsWeights(term.operand(other)) && split(term.operand(weighted), isNegated, steps);
    };
    if (term.as<AddOp>() || term.as<SubOp>())
      return split(term.operand(0), isNegated, after) &&
             split(term.operand(1), isNegated != bool(term.as<SubOp>()), after);
    if (term.as<NegOp>())
      return split(term.operand(0), !isNegated, after);
    if (term.as<MulOp>()) {
      unsigned side = holdsWeights(term.operand(0)) ? 0 : 1;
      return through(side, WeightStep::Multiply, 1 - side);
    }
    if (term.as<DivOp>())
      return through(0, WeightStep::Divide, 1);
    return term.as<SelectOp>() && through(1, WeightStep::KeepIf, 0) &&
           through(2, WeightStep::KeepUnless, 0);
  }

  std::optional<Weights> first;
  SmallVector<Summand, 1> summands;

private:
  DenseMap<Value, bool> known;
  size_t visited = 0;
};

} // namespace

std::optional<Mixture> Mixture::of(Value operand) {
  MixtureFinder finder;
  if (!finder.holdsWeights(Term(operand)))
    return std::nullopt;
  if (finder.split(Term(operand), false, {}) && !finder.summands.empty())
    return Mixture{finder.summands};
  return Mixture{{Summand{*finder.first}}, /*isLinear=*/false};
}

bool isOnlyMixed(Operation *op) {
  llvm::SmallSetVector<Operation *, 8> reached;
  reached.insert(op);
  for (size_t next = 0; next < reached.size(); ++next)
    for (OpOperand &use : reached[next]->getUses()) {
      Operation *user = use.getOwner();
      if (isa<MatmulOp>(user) && use.getOperandNumber() == 0)
        continue;
      auto transpose = dyn_cast<TransposeOp>(user);
      bool keepsRows = transpose && transpose.getOrder().back() == rankOf(transpose) - 1;
      if (reached.size() > MaxVisited || !(isPointwise(user) || isa<ReshapeOp>(user) || keepsRows))
        return false;
      reached.insert(user);
    }
  return true;
}

SmallVector<Operation *> findLogSumExps(const Weights &weights) {
  int64_t keys = weights.shape().back();
  SmallVector<Operation *> found;
  Value scores = weights.scores.value();
  llvm::SmallSetVector<Operation *, 16> near(scores.user_begin(), scores.user_end());
  for (size_t next = 0; next < std::min(near.size(), MaxVisited); ++next) {
    Operation *op = near[next];
    if (op->getBlock() != weights.op->getBlock() || op->use_empty() ||
        !(isPointwise(op) || isView(op) || isa<ReduceOp>(op)))
      continue;
    if (isPointwise(op) && logSumExpOf(Term(op->getResult(0)), keys, 1) == weights.scores)
      found.push_back(op);
    else
      near.insert(op->user_begin(), op->user_end());
  }
  llvm::sort(found, [](Operation *a, Operation *b) { return a->isBeforeInBlock(b); });
  return found;
}

} // namespace nc
