// Raises the plain cross-entropy over the logits of a matmul, from either spelling:
//   logsumexp(logits) - pick(logits)
//   pick(log_softmax(logits)), which is the negated loss
// where `pick` sums a row under the mask `iota == target`. Any other loss is left to
// RaiseLinearLoss.cpp.
#include "passes/graph/RaiseLoss.h"

#include "dialect/ir/LinearLoss.h"
#include "passes/graph/Simplify.h"

using namespace mlir;

namespace nc {

namespace {

/// `values` where the column is the row's target, and 0 elsewhere.
struct Pick {
  Term values;
  /// With one element for each row.
  Term targets;
};

/// What a pattern gives for a target that is no class, where it is not what the op gives.
enum class Form : uint8_t {
  /// The log-sum-exp for a negative target.
  Difference,
  /// 0 for a target past the classes.
  LogProbability
};

} // namespace

static bool isColumn(const Term &term, int64_t classes) {
  auto iota = term.as<IotaOp>();
  return iota && iota.getAxis() == rankOf(iota) - 1 && term.keepsRows(classes);
}

/// The targets, if `term` is `iota == targets` for `rows` rows of `classes` columns.
static std::optional<Term> matchOneHot(const Term &term, int64_t rows, int64_t classes) {
  auto compare = term.as<CompareOp>();
  if (!compare || compare.getPredicate() != Predicate::Eq ||
      !typeOf(compare.getLhs()).getElementType().isInteger(32))
    return std::nullopt;
  for (unsigned side : {0, 1}) {
    Term targets = term.operand(1 - side);
    std::optional<Layout> along = compose({{classes, 1}}, targets.layout());
    std::optional<Layout> down = compose({{rows, classes}}, targets.layout());
    if (isColumn(term.operand(side), classes) && along && isRepeated(*along) && down)
      return Term(targets.value(), *down);
  }
  return std::nullopt;
}

/// Reads `term` as `values` under a condition, by a select or by a product with 0 or 1. `accept`
/// sees the condition, whether `values` is kept where it holds, and `values`.
static bool matchMasked(const Term &term,
                        function_ref<bool(const Term &, bool, const Term &)> accept) {
  if (term.as<SelectOp>())
    return (term.operand(2).splat() == 0.0 && accept(term.operand(0), true, term.operand(1))) ||
           (term.operand(1).splat() == 0.0 && accept(term.operand(0), false, term.operand(2)));
  return term.as<MulOp>() && llvm::any_of(std::array{0U, 1U}, [&](unsigned side) {
           Term factor = term.operand(side);
           return factor.as<ConvertOp>() && accept(factor.operand(0), true, term.operand(1 - side));
         });
}

static std::optional<Pick> matchPick(const Term &term, int64_t rows, int64_t classes) {
  std::optional<Pick> pick;
  matchMasked(term, [&](const Term &condition, bool holds, const Term &values) {
    if (std::optional<Term> targets = matchOneHot(condition, rows, classes); targets && holds)
      pick = Pick{values, *targets};
    return pick.has_value();
  });
  return pick;
}

std::optional<Term> targetsPickedBy(ReduceOp sum) {
  ArrayRef<int64_t> shape = shapeOf(sum.getInput());
  if (shape.empty() || !reducedRows(Term(sum), Reduction::Sum, shape.back(), 1))
    return std::nullopt;
  std::optional<Pick> pick = matchPick(Term(sum.getInput()), sizeOf(sum), shape.back());
  return pick ? std::optional(pick->targets) : std::nullopt;
}

/// `t` if `condition` is `holds` just where `t >= 0`.
static std::optional<Term> testedForSign(const Term &condition, bool holds) {
  auto compare = condition.as<CompareOp>();
  if (!compare)
    return std::nullopt;
  std::optional<double> bound = condition.operand(1).splat();
  Predicate predicate = compare.getPredicate();
  bool matches = (predicate == (holds ? Predicate::Ge : Predicate::Lt) && bound == 0.0) ||
                 (predicate == (holds ? Predicate::Gt : Predicate::Le) && bound == -1.0);
  return matches ? std::optional(condition.operand(0)) : std::nullopt;
}

/// `t` if `term` is `max(t, 0)`, or replaces a negative `t` in another way.
static std::optional<Term> unclipped(const Term &term) {
  if (term.as<MaxOp>())
    for (unsigned side : {0, 1})
      if (term.operand(side).splat() == 0.0)
        return term.operand(1 - side);
  if (term.as<SelectOp>())
    for (unsigned side : {1, 2})
      if (term.operand(3 - side).splat() >= 0.0 &&
          testedForSign(term.operand(0), side == 1) == term.operand(side))
        return term.operand(side);
  return std::nullopt;
}

/// Targets for which the op gives what `form` gives for `targets`.
static Value buildTargets(Build &b, const Term &targets, ArrayRef<int64_t> shape, Form form,
                          int64_t classes) {
  Value t = targets.build(b, shape);
  if (form == Form::Difference && unclipped(targets))
    return t;
  Value limit = b.like(t, static_cast<double>(classes));
  if (form == Form::Difference)
    return b.select(b.compare(Predicate::Lt, t, b.like(t, 0)), limit, t);
  Value isClass = b.compare(Predicate::Lt, t, limit);
  return b.select(isClass, t, b.like(t, -1));
}

/// Whether all that reads `product` leads to `op`, or gives the logits as a result.
static bool isOnlyTerm(Operation *op, MatmulOp product, int64_t logits) {
  SetVector<Operation *> readers;
  readers.insert(product);
  for (size_t next = 0; next < readers.size(); ++next)
    for (Operation *user : readers[next]->getUsers()) {
      if (user->hasTrait<OpTrait::IsTerminator>() && sizeOf(readers[next]->getResult(0)) >= logits)
        continue;
      if (!isRowOp(user) || readers.size() > MostRowOps)
        return false;
      if (user != op)
        readers.insert(user);
    }
  return true;
}

/// Whether the gradient of each token's loss is known without the loss.
static bool isOnlyScaled(Operation *op, int64_t tokens) {
  SetVector<Operation *> readers;
  readers.insert(op);
  for (size_t next = 0; next < readers.size() && next < MostRowOps; ++next)
    for (Operation *user : readers[next]->getUsers())
      if (isRowOp(user) && sizeOf(user->getResult(0)) == tokens)
        readers.insert(user);
  return llvm::all_of(llvm::drop_begin(readers), [&](Operation *reader) {
    return isLinear(reader, [&](Value x) { return readers.contains(x.getDefiningOp()); });
  });
}

/// Replaces `op` by what `finish` makes of the losses.
static void raise(Operation *op, const Term &logits, const Term &targets, int64_t classes,
                  Form form, const Rules &rules, function_ref<Value(Build &, Value)> finish) {
  MatmulOp product;
  ScalarCopy function(op->getLoc(), 0, [&](const Term &term) -> Value {
    auto slice = term.as<SliceOp>();
    auto matmul = term.as<MatmulOp>();
    if (!slice && (!matmul || (product && product != matmul)))
      return function.refuse("the logits read another tensor");
    if (matmul)
      product = matmul;
    if (!term.inOrder() || sizeOf(term.value()) != targets.size() * shapeOf(term.value()).back())
      function.refuse("the logits are not rows of the product");
    if (matmul)
      return function.region().getArgument(0);
    if (slice.getAxis() != rankOf(slice) - 1 || slice.getStart() != 0)
      function.refuse("the logits are not the first columns of the product");
    return function.copy(Term(slice.getInput()));
  });
  function.yield(logits);
  if (!product)
    return rules.declined(op, rule::RaiseLoss, "the logits do not come from a matmul");
  if (rankOf(product.getRhs()) != 2)
    return rules.declined(op, rule::RaiseLoss, "the logits come from a batched matmul");
  if (!function.refusal().empty() || !isOnlyTerm(op, product, logits.size()) ||
      !isOnlyScaled(op, targets.size()))
    return;

  rules.fired(op, rule::RaiseLoss, Twine(classes) + " classes");
  replaceWith(op, [&](Build &b) {
    ArrayRef<int64_t> tokens = shapeOf(product).drop_back();
    auto loss = b.op<LinearCrossEntropyOp>(
        typeOf(product).clone(tokens), product.getLhs(), product.getRhs(),
        buildTargets(b, targets, tokens, form, classes), classes, product.getReads());
    loss.getLogit().takeBody(function.region());
    return finish(b, loss);
  });
}

static void raiseDifference(SubOp op, const Rules &rules) {
  for (unsigned side : {1, 0}) {
    Term picked(op.getOperand(side));
    auto sum = picked.as<ReduceOp>();
    if (!sum || rankOf(sum.getInput()) == 0)
      continue;
    int64_t classes = shapeOf(sum.getInput()).back();
    std::optional<Term> row = reducedRows(picked, Reduction::Sum, classes, 1);
    std::optional<Pick> pick = row ? matchPick(*row, sizeOf(op), classes) : std::nullopt;
    if (!pick || logSumExpOf(Term(op.getOperand(1 - side)), classes, 1) != pick->values)
      continue;
    return raise(op, pick->values, pick->targets, classes, Form::Difference, rules,
                 [&](Build &b, Value losses) { return side == 1 ? losses : b.op<NegOp>(losses); });
  }
}

static void raiseLogProbability(ReduceOp op, const Rules &rules) {
  ArrayRef<int64_t> shape = shapeOf(op.getInput());
  if (op.getKind() != Reduction::Sum || op.getAxes().empty() ||
      op.getAxes().back() != rankOf(op.getInput()) - 1)
    return;
  int64_t classes = shape.back();
  std::optional<Pick> pick = matchPick(Term(op.getInput()), product(shape.drop_back()), classes);
  if (!pick)
    return;
  std::optional<Term> logits = logSoftmaxOf(pick->values, classes);
  if (pick->values.as<LogOp>())
    if (Term softmax = pick->values.operand(0);
        softmax.as<SoftmaxOp>() && softmax.keepsRows(classes))
      logits = softmax.operand(0);
  if (logits)
    raise(op, *logits, pick->targets, classes, Form::LogProbability, rules,
          [&](Build &b, Value losses) {
            Value rows = b.reshape(losses, shape.drop_back());
            return b.op<NegOp>(b.reduce(Reduction::Sum, rows, op.getAxes().drop_back()));
          });
}

/// Lets a loss ignore negative targets itself, where the model clips them and masks the losses.
static void absorbIgnored(Operation *op) {
  matchMasked(Term(op->getResult(0)), [&](const Term &condition, bool holds, const Term &losses) {
    auto loss = losses.as<LinearCrossEntropyOp>();
    std::optional<Term> targets = testedForSign(condition, holds);
    if (!loss || !losses.inOrder() || !loss->hasOneUse() || !targets ||
        unclipped(Term(loss.getTargets())) != targets)
      return false;
    replaceWith(op, [&](Build &b) {
      Value raw = targets->build(b, shapeOf(loss));
      auto copy = cast<LinearCrossEntropyOp>(b.builder.clone(*loss));
      copy.getTargetsMutable().assign(raw);
      return copy;
    });
    return true;
  });
}

static void raiseCrossEntropy(Operation *op, const Rules &rules) {
  if (auto difference = dyn_cast<SubOp>(op))
    raiseDifference(difference, rules);
  else if (auto sum = dyn_cast<ReduceOp>(op))
    raiseLogProbability(sum, rules);
  else if (isa<SelectOp, MulOp>(op))
    absorbIgnored(op);
}

bool raiseLosses(Block &block, const Rules &rules) {
  bool changed = spellPicksAsSums(block);
  if (changed)
    simplify(block);
  changed |= raiseEach(block, [&](Operation *op) { raiseCrossEntropy(op, rules); });
  if (changed)
    eraseUnused(block);
  return raiseLinearLosses(block, rules) || changed;
}

} // namespace nc
