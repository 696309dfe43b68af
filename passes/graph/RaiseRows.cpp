// The rules that raise norms, softcap, softmax and shift.
#include "passes/graph/Raise.h"

#include <cmath>

using namespace mlir;

namespace nc {

//===--- Pieces of patterns ---===//

std::optional<Term> reducedRows(const Term &term, Reduction kind, int64_t width, int64_t copies) {
  auto reduce = term.as<ReduceOp>();
  if (!reduce || reduce.getKind() != kind || !term.isRowsOf(copies))
    return std::nullopt;
  Value input = reduce.getInput();
  if (reduce.getAxes() != ArrayRef(rankOf(input) - 1) || shapeOf(input).back() != width)
    return std::nullopt;
  return Term(input);
}

/// Whether `term` is the maximum of each row of `x`.
static bool isRowMaxOf(Term term, const Term &x, int64_t width) {
  // The maximum cancels out, so it does not matter whether a gradient passes through it.
  if (term.as<StopGradientOp>())
    term = term.operand(0);
  // `x.max(-1).values` picks the element at the argmax. Any element of the row would cancel.
  if (auto take = term.as<TakeOp>(); take && term.isRowsOf(width))
    return take.getAxis() == rankOf(take) - 1 && shapeOf(take.getInput()).back() == width &&
           shapeOf(take).back() == 1 && Term(take.getInput()) == x &&
           take.getIndices().getDefiningOp<TopkOp>();
  std::optional<Term> rows = reducedRows(term, Reduction::Max, width, width);
  return rows && (rows == x || (rows->as<StopGradientOp>() && rows->operand(0) == x));
}

Term withoutRowMax(const Term &term, int64_t width) {
  bool isShifted = term.as<SubOp>() && isRowMaxOf(term.operand(1), term.operand(0), width);
  return isShifted ? term.operand(0) : term;
}

/// `x` if `term` is `log(sum(exp(x)))` as it stands.
static std::optional<Term> plainLogSumExpOf(const Term &term, int64_t width, int64_t copies) {
  if (!term.as<LogOp>())
    return std::nullopt;
  // JAX takes the absolute value of the sum, which is never negative.
  Term sum = term.operand(0).as<AbsOp>() ? term.operand(0).operand(0) : term.operand(0);
  std::optional<Term> rows = reducedRows(sum, Reduction::Sum, width, copies);
  return rows && rows->as<ExpOp>() ? std::optional(rows->operand(0)) : std::nullopt;
}

std::optional<Term> logSumExpOf(const Term &term, int64_t width, int64_t copies) {
  if (!term.as<AddOp>())
    return plainLogSumExpOf(term, width, copies);
  for (unsigned side : {0, 1}) {
    std::optional<Term> shifted = plainLogSumExpOf(term.operand(side), width, copies);
    // Any number for each row cancels, so it does not matter how a library guards its maximum.
    Term shift = term.operand(1 - side);
    if (shifted && shifted->as<SubOp>() && shifted->operand(1).isRowsOf(width) &&
        shift.isRowsOf(copies) && shift.value() == shifted->operand(1).value())
      return shifted->operand(0);
  }
  return std::nullopt;
}

std::optional<Term> logSoftmaxOf(const Term &term, int64_t width) {
  if (term.as<SubOp>() && logSumExpOf(term.operand(1), width, width) == term.operand(0))
    return withoutRowMax(term.operand(0), width);
  return std::nullopt;
}

namespace {

/// `x / divisor`, or `x / sqrt(divisor)` if `isRoot`.
struct Quotient {
  Value x;
  Term divisor;
  bool isRoot;
};

} // namespace

static bool isPower(const Term &term, double exponent) {
  return term.as<PowOp>() && term.operand(1).splat() == exponent;
}

static bool isSquareRoot(const Term &term) { return term.as<SqrtOp>() || isPower(term, 0.5); }

static Quotient dividedBy(Value x, const Term &divisor) {
  return isSquareRoot(divisor) ? Quotient{x, divisor.operand(0), true}
                               : Quotient{x, divisor, false};
}

/// Reads `x * factor` as a division.
static std::optional<Quotient> matchReciprocal(Value x, const Term &factor) {
  if (factor.as<RsqrtOp>() || isPower(factor, -0.5))
    return Quotient{x, factor.operand(0), true};
  if (factor.as<DivOp>() && factor.operand(0).splat() == 1.0)
    return dividedBy(x, factor.operand(1));
  return std::nullopt;
}

/// Reads `op` as a division, however it is spelt.
static std::optional<Quotient> matchQuotient(Operation *op) {
  if (isa<DivOp>(op))
    return dividedBy(op->getOperand(0), Term(op->getOperand(1)));
  if (isa<MulOp>(op))
    for (unsigned side : {1, 0})
      if (auto quotient = matchReciprocal(op->getOperand(1 - side), Term(op->getOperand(side))))
        return quotient;
  return std::nullopt;
}

//===--- Norms ---===//

/// Strips `+ eps` from `term`, and returns eps.
static double takeEpsilon(Term &term) {
  std::optional<double> eps = term.as<AddOp>() ? term.operand(1).splat() : std::nullopt;
  if (eps)
    term = term.operand(0);
  return eps.value_or(0);
}

/// `x` if `term` is the mean of each of its rows, held once for each element.
static std::optional<Term> meanOf(const Term &term, int64_t width) {
  Scaled sum = stripScales(term);
  if (!nearlyEqual(sum.factor * static_cast<double>(width), 1))
    return std::nullopt;
  return reducedRows(sum.term, Reduction::Sum, width, width);
}

/// `x` if `term` is `x` less the mean of each of its rows.
static std::optional<Term> centredOf(const Term &term, int64_t width) {
  if (term.as<SubOp>() && meanOf(term.operand(1), width) == term.operand(0))
    return term.operand(0);
  return std::nullopt;
}

/// `x` if `term` is `x * x`.
static std::optional<Term> squaredOf(const Term &term) {
  if (term.as<MulOp>() && term.operand(0) == term.operand(1))
    return term.operand(0);
  return std::nullopt;
}

/// Whether `term` sums the squares of `x` over any axes. A variance may centre its own copy of `x`.
static bool sumsSquares(const Term &term, Value x) {
  auto reduce = term.as<ReduceOp>();
  if (!reduce || reduce.getKind() != Reduction::Sum)
    return false;
  std::optional<Term> root = squaredOf(Term(reduce.getInput()));
  std::optional<Term> centred = centredOf(Term(x), shapeOf(x).back());
  return root && (root == Term(x) || (centred && centred == centredOf(*root, shapeOf(x).back())));
}

/// `x` if `term` is `max(x, 0)`, and else `term`. A select may halve the gradient at the tie.
static Term withoutFloor(const Term &term) {
  Term larger = term.as<SelectOp>() ? term.operand(2) : term;
  for (unsigned side : {0, 1}) {
    if (!larger.as<MaxOp>() || larger.operand(side).splat() != 0.0)
      continue;
    Term x = larger.operand(1 - side);
    if (larger == term)
      return x;
    Term tie = term.operand(0);
    auto compare = tie.as<CompareOp>();
    if (compare && compare.getPredicate() == Predicate::Eq && tie.operand(1 - side) == x &&
        tie.operand(side).splat() == 0.0 && stripScales(term.operand(1)).term == x)
      return x;
  }
  return term;
}

/// Whether `term` is the variance of each row of `x` as `mean(x * x) - mean(x)^2`, as in Flax.
static bool isVarianceInOnePass(const Term &term, const Term &x, int64_t width) {
  Term difference = withoutFloor(term);
  if (!difference.as<SubOp>())
    return false;
  std::optional<Term> squares = meanOf(difference.operand(0), width);
  std::optional<Term> mean = squaredOf(difference.operand(1));
  return squares && squaredOf(*squares) == x && mean && meanOf(*mean, width) == x;
}

/// Raises `op` if it is a norm: the quotient, times the gain if there is one.
static void raiseNormOf(Operation *op, const Quotient &quotient, const std::optional<Term> &gain,
                        const Rules &rules) {
  Value x = quotient.x;
  Term divisor = quotient.divisor;
  double eps = takeEpsilon(divisor);
  int64_t width = shapeOf(x).back();
  std::optional<Term> centred =
      rules.enabled(rule::RaiseLayerNorm) ? centredOf(Term(x), width) : std::nullopt;
  auto replace = [&](StringRef name) {
    if (eps < 0 || !std::isfinite(eps))
      return rules.declined(op, name, "eps is negative or not finite");
    rules.fired(op, name, "rows of " + Twine(width));
    replaceWith(op, [&](Build &b) {
      APFloat number(static_cast<float>(eps));
      Value norm;
      if (name == rule::RaiseLayerNorm)
        norm = b.op<LayerNormOp>(centred->build(b, shapeOf(x)), number);
      else if (name == rule::RaiseRmsNorm)
        norm = b.op<RmsNormOp>(x, number);
      else
        norm = b.op<L2NormOp>(x, number);
      return gain ? b.mul(norm, gain->build(b, shapeOf(x))) : norm;
    });
  };

  bool epsUnderRoot = quotient.isRoot;
  if (centred && epsUnderRoot && isVarianceInOnePass(divisor, *centred, width))
    return replace(rule::RaiseLayerNorm);
  if (!epsUnderRoot && !isSquareRoot(divisor))
    return;
  Scaled sum = stripScales(epsUnderRoot ? divisor : divisor.operand(0));
  if (!sumsSquares(sum.term, x))
    return;

  bool isRms = sum.factor != 1;
  StringRef name = !isRms ? rule::RaiseL2Norm : centred ? rule::RaiseLayerNorm : rule::RaiseRmsNorm;
  // The norm of a whole matrix, as optimizers take it, is no near miss.
  if (!rules.enabled(name) || sum.term.as<ReduceOp>().getAxes().size() != 1)
    return;
  if (!reducedRows(sum.term, Reduction::Sum, width, width))
    return rules.declined(op, name, "the squares are not summed along the last axis");
  if (isRms && !nearlyEqual(sum.factor * static_cast<double>(width), 1))
    return rules.declined(op, name, "the sum is not divided by the width, " + Twine(width));
  if (eps != 0 && epsUnderRoot != isRms)
    return rules.declined(op, name,
                          isRms ? "eps is added after the root" : "eps is under the root");
  replace(name);
}

void raiseNorm(Operation *op, const Rules &rules) {
  auto raise = [&](const std::optional<Quotient> &quotient, const std::optional<Term> &gain) {
    if (quotient && !op->use_empty())
      raiseNormOf(op, *quotient, gain, rules);
  };
  std::optional<Quotient> whole = matchQuotient(op);
  raise(whole, std::nullopt);
  for (unsigned side : {0, 1}) {
    // gain * x / root
    if (auto product = whole ? whole->x.getDefiningOp<MulOp>() : nullptr)
      raise(Quotient{product.getOperand(side), whole->divisor, whole->isRoot},
            Term(product.getOperand(1 - side)));
    if (!isa<MulOp>(op))
      continue;
    // x * (gain / root), as in Flax
    Value x = op->getOperand(side);
    Term factor(op->getOperand(1 - side));
    if (factor.as<MulOp>())
      for (unsigned inner : {0, 1})
        raise(matchReciprocal(x, factor.operand(inner)), factor.operand(1 - inner));
  }
}

//===--- Softcap ---===//

void raiseSoftcap(Operation *op, const Rules &rules) {
  if (!isa<MulOp, DivOp>(op) || !rules.enabled(rule::RaiseSoftcap))
    return;
  std::optional<Scaled> outer = matchScaled(Term(op->getResult(0)));
  if (!outer || !outer->term.as<TanhOp>())
    return;
  double cap = outer->factor;
  std::optional<Scaled> inner = matchScaled(outer->term.operand(0));
  if (!inner)
    return;
  if (!nearlyEqual(cap * inner->factor, 1))
    return rules.declined(op, rule::RaiseSoftcap, "tanh's input is not divided by the cap");
  // tanh is odd, so the cap's sign cancels.
  float size = static_cast<float>(std::abs(cap));
  if (!std::isnormal(size))
    return rules.declined(op, rule::RaiseSoftcap, "the cap is too small or too large for f32");

  rules.fired(op, rule::RaiseSoftcap, llvm::formatv("cap {0:F2}", size));
  replaceWith(op, [&](Build &b) {
    return b.op<SoftcapOp>(inner->term.build(b, shapeOf(op->getResult(0))), APFloat(size));
  });
}

//===--- Softmax ---===//

/// `w` if `term` zeroes those of `w = exp(x)` whose `x` is minus infinity, as JAX's `where=` does.
static Term withoutIdleMask(const Term &term, int64_t width) {
  if (!term.as<SelectOp>() || term.operand(2).splat() != 0.0 || !term.operand(1).as<ExpOp>())
    return term;
  Term x = withoutRowMax(term.operand(1).operand(0), width);
  bool isIdle =
      x.as<SelectOp>() && x.operand(0) == term.operand(0) && x.operand(2).splat() == -INFINITY;
  return isIdle ? term.operand(1) : term;
}

/// `x` if `op` ends a softmax of it over the last axis.
static std::optional<Term> matchSoftmax(Operation *op, int64_t width, const Rules &rules) {
  if (isa<ExpOp>(op))
    return logSoftmaxOf(Term(op->getOperand(0)), width);
  std::optional<Quotient> quotient = matchQuotient(op);
  if (!quotient || quotient->isRoot)
    return std::nullopt;
  Term weights(quotient->x);
  auto sum = quotient->divisor.as<ReduceOp>();
  if (!weights.as<ExpOp>() || !sum || sum.getKind() != Reduction::Sum ||
      withoutIdleMask(Term(sum.getInput()), width) != weights)
    return std::nullopt;
  if (reducedRows(quotient->divisor, Reduction::Sum, width, width))
    return withoutRowMax(weights.operand(0), width);
  rules.declined(op, rule::RaiseSoftmax, "the weights are not summed along the last axis");
  return std::nullopt;
}

/// The batched matmul whose rows `term` is a pointwise function of.
static std::optional<Term> findProducts(const Term &term, int64_t width, int &steps) {
  if (auto matmul = term.as<MatmulOp>())
    return rankOf(matmul.getRhs()) > 2 && sizeOf(matmul) == term.size() && term.keepsRows(width)
               ? std::optional(term)
               : std::nullopt;
  if (--steps < 0 || sizeOf(term.value()) != term.size() ||
      !(isPointwise(term.op()) || term.as<SoftcapOp>()))
    return std::nullopt;
  for (unsigned index : llvm::seq(term.op()->getNumOperands()))
    if (std::optional<Term> products = findProducts(term.operand(index), width, steps))
      return products;
  return std::nullopt;
}

/// The same, if the rows of `x` stand in another order, as in scores of `[batch, time, head, key]`.
static std::optional<Term> findReorderedProducts(const Term &x, int64_t width) {
  int steps = 64;
  std::optional<Term> products = findProducts(x, width, steps);
  return products && !products->inOrder() ? products : std::nullopt;
}

/// Takes the rows in the order of the matmul behind them, which is how attention is raised.
static Value buildSoftmax(Build &b, const Term &x, ArrayRef<int64_t> shape) {
  Value scores = x.build(b, shape);
  std::optional<Term> products = findReorderedProducts(x, shape.back());
  if (!products)
    return b.op<SoftmaxOp>(scores);
  Layout layout = products->layout();
  Layout places = rowMajor(llvm::map_to_vector(layout, [](Digit digit) { return digit.size; }));
  auto order = llvm::to_vector(llvm::seq(layout.size()));
  llvm::sort(order, [&](size_t i, size_t j) { return layout[i].stride > layout[j].stride; });
  auto inverse = llvm::map_to_vector(order, [&](size_t digit) { return places[digit]; });
  Value weights = b.op<SoftmaxOp>(Term(scores, inverse).build(b, shapeOf(products->value())));
  return Term(weights, layout).build(b, shape);
}

void raiseSoftmax(Operation *op, const Rules &rules) {
  if (!isa<ExpOp, DivOp, MulOp, SoftmaxOp>(op) || !rules.enabled(rule::RaiseSoftmax))
    return;
  ArrayRef<int64_t> shape = shapeOf(op->getResult(0));
  if (isa<SoftmaxOp>(op)) {
    if (Term x(op->getOperand(0)); findReorderedProducts(x, shape.back()))
      replaceWith(op, [&](Build &b) { return buildSoftmax(b, x, shape); });
    return;
  }
  if (std::optional<Term> x = matchSoftmax(op, shape.back(), rules)) {
    rules.fired(op, rule::RaiseSoftmax, "rows of " + Twine(shape.back()));
    replaceWith(op, [&](Build &b) { return buildSoftmax(b, *x, shape); });
  }
}

//===--- Shift ---===//

void raiseShift(Operation *op, const Rules &rules) {
  auto concat = dyn_cast<ConcatOp>(op);
  auto pad = dyn_cast<PadOp>(op);
  bool startsWithZeros =
      concat && op->getNumOperands() == 2 && splatValue(op->getOperand(0)) == 0.0;
  if (!(pad || startsWithZeros) || !rules.enabled(rule::RaiseShift))
    return;
  int64_t axis = pad ? pad.getAxis() : concat.getAxis();
  auto slice = op->getOperands().back().getDefiningOp<SliceOp>();
  if (!slice || slice.getAxis() != axis || slice.getStart() != 0 ||
      slice.getInput().getType() != op->getResult(0).getType())
    return;
  int64_t distance = shapeOf(slice.getInput())[axis] - shapeOf(slice)[axis];
  if (pad && pad.getStart() != distance)
    return;
  if (distance != 1)
    return rules.declined(op, rule::RaiseShift, "it moves by " + Twine(distance) + ", not by 1");
  rules.fired(op, rule::RaiseShift, "along axis " + Twine(axis));
  replaceWith(op, [&](Build &b) { return b.op<ShiftOp>(slice.getInput(), axis); });
}

} // namespace nc
