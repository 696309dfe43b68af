// The rule that raises `f(softmax(score(q @ k^T))) @ v`.
//
// The rule does not match the views around the two matmuls. It reads their operands as
// `[batch, heads, time, width]`, which the order of their elements allows, and leaves it to
// nc-simplify to cancel its own views against the model's.
//
//   f(w)                            becomes
//   w * g(query, key)               the op's gate, as for dropout
//   w * g(query)                    a factor on `out`; a sink is sigmoid(lse - logit)
//   a sum of those                  a sum of ops
//   anything else                   the gate of an even softmax, with w = exp(score - lse)
#include "dialect/analysis/Kernels.h"
#include "dialect/analysis/Rounding.h"
#include "dialect/ir/Verify.h"
#include "passes/graph/Mask.h"
#include "passes/graph/ScoreBuilder.h"
#include "passes/graph/Weights.h"

#include <deque>
#include <numeric>

using namespace mlir;

namespace nc {

/// Between `[batch, heads, time, width]` and `[batch, time, heads, width]`.
static const std::array<int64_t, 4> Swap{0, 2, 1, 3};

namespace {

/// A region that is being built, with the score in it.
struct Score : ScoreBuilder {
  Score(const Weights &weights, const ScoreAxes &axes)
      : ScoreBuilder(weights.op->getLoc(), axes), score(copy(weights.scores)),
        readsDots(!dots.empty()) {}

  Value score;
  bool readsDots;
  Value gate;
};

} // namespace

static std::unique_ptr<Score> readScore(const Weights &weights, int64_t batches) {
  ArrayRef<int64_t> shape = weights.shape();
  auto withBatch = [&](int64_t batch) {
    int64_t heads = product(shape.drop_back(2)) / batch;
    return std::make_unique<Score>(
        weights, ScoreAxes{{batch, heads, shape.drop_back().back(), shape.back()}});
  };
  std::unique_ptr<Score> score = withBatch(shape.size() > 2 ? std::gcd(shape.front(), batches) : 1);
  // A first axis of three that the score function tells apart more likely counts heads.
  return shape.size() == 3 && score->tellsRowsApart ? withBatch(1) : std::move(score);
}

/// How many neighbouring heads of `x` are copies of one, as where a model repeats its key heads.
static int64_t copiesOfHeads(const Term &x, Digit heads) {
  std::optional<Layout> digits = compose(heads, x.layout());
  return digits && !digits->empty() && digits->back().stride == 0 ? digits->back().size : 1;
}

/// Builds `x`, which is `[batch, heads, a, b]` but for its shape, as `[batch, time, heads, width]`.
/// Keeps one of each run of `copies` heads.
static Value buildOperand(Build &b, Value x, ArrayRef<int64_t> shape, ArrayRef<int64_t> order,
                          int64_t copies) {
  Layout axes = rowMajor(shape);
  axes[1] = {shape[1] / copies, axes[1].stride * copies};
  Layout layout;
  Shape result;
  for (int64_t axis : order) {
    layout.push_back(axes[axis]);
    result.push_back(axes[axis].size);
  }
  if (copies == 1)
    return Term(x, layout).build(b, result);
  Term whole(x);
  if (std::optional<Layout> kept = compose(layout, whole.layout()))
    return Term(whole.value(), *kept).build(b, result);
  Value runs = b.reshape(x, {shape[0], shape[1] / copies, copies, shape[2], shape[3]});
  return b.transpose(
      b.reshape(b.slice(runs, 2, 0, 1), {shape[0], shape[1] / copies, shape[2], shape[3]}), order);
}

/// The op has no range yet. Without a mixer, only its `lse` is of use.
static AttentionOp buildAttention(Build &b, Score &score, MatmulOp mixer) {
  const Shape &sizes = score.axes.sizes;
  int64_t batch = sizes[BatchAxis], heads = sizes[HeadAxis], queries = sizes[QueryAxis];
  auto joined = [&](unsigned side) {
    auto parts =
        llvm::map_to_vector(score.dots, [&](MatmulOp dot) { return dot.getOperand(side); });
    return b.concat(parts, rankOf(parts.front()) - 1 - side);
  };
  Value lhs = joined(0), rhs = joined(1);
  int64_t width = shapeOf(lhs).back(), keyHeads = batchesOf(score.dots.front()) / batch;
  Shape keyShape{batch, keyHeads, width, sizes[KeyAxis]};
  Shape valueShape{batch, keyHeads, sizes[KeyAxis], mixer ? shapeOf(mixer).back() : 1};
  int64_t copies = copiesOfHeads(Term(rhs), rowMajor(keyShape)[1]);
  if (mixer)
    copies = std::gcd(copies, copiesOfHeads(Term(mixer.getRhs()), rowMajor(valueShape)[1]));
  Value q = buildOperand(b, lhs, {batch, heads, queries, width}, Swap, 1);
  Value k = buildOperand(b, rhs, keyShape, {0, 3, 1, 2}, copies);
  Value v = mixer ? buildOperand(b, mixer.getRhs(), valueShape, Swap, copies) : b.slice(k, 3, 0, 1);

  SmallVector<Value> operands{q, k, v}, captures = score.buildCaptures(b);
  operands.append(captures);
  Type out = typeOf(q).clone({batch, queries, heads, valueShape.back()});
  Type lse = typeOf(q).clone({batch, heads, queries});
  auto op = b.op<AttentionOp>(TypeRange{out, lse}, operands);
  if (!captures.empty())
    op.setCaptured(std::ssize(captures));
  op.setReads(score.dots.front().getReads());
  SmallVector<Value> yielded{score.score};
  if (score.gate)
    yielded.push_back(score.gate);
  score.function.build().op<YieldOp>(yielded);
  op.getScore().takeBody(score.function.region());
  lookUpByDistance(op);
  return op;
}

/// Moves what it can of the masks to the op's range. Returns the keys that count as a rule.
static KeyRange settleMasks(AttentionOp op, bool isGuarded) {
  ScoreMask mask(op);
  if (mask.isComplete) {
    // A finite mask may have to wait for the bound that nc-fuse-composites finds.
    mask.harden(op);
    return mask.range;
  }
  narrowKeys(op);
  op.setUnguarded(!isGuarded);
  return likelyKeys(op);
}

static std::string describe(const KeyRange &range) {
  std::string text = range.causal ? "causal" : "not causal";
  if (range.window)
    text += ", window " + std::to_string(*range.window);
  if (range.leading != 0)
    text += ", leading " + std::to_string(range.leading);
  if (range.offset != 0)
    text += ", offset " + std::to_string(range.offset);
  return text;
}

/// Why the scores and the mixer are not those of one attention, or an empty string.
static StringRef checkMatmuls(Score &score, MatmulOp mixer) {
  const Shape &sizes = score.axes.sizes;
  if (shapeOf(mixer.getLhs()).back() != sizes[KeyAxis])
    return "the weights are not summed along the keys";
  int64_t batches = batchesOf(mixer);
  if (batchesOf(score.dots.front()) != batches || sizes[BatchAxis] * sizes[HeadAxis] % batches != 0)
    return "the two matmuls do not group the heads alike";
  if (score.dots.front().getReads() != mixer.getReads())
    return "the two matmuls read different types";
  if (*llvm::max_element(sizes) > MaxPosition)
    return "it is too long for positions of i32";
  return score.function.refusal();
}

/// The ops from `sources` up to `end` that are among them or depend on one, in order.
static SetVector<Operation *> dependentsOf(ArrayRef<Operation *> sources, Operation *end) {
  SetVector<Operation *> found;
  if (sources.empty() || end->isBeforeInBlock(sources.front()))
    return found;
  for (Operation *op = sources.front(); op != end; op = op->getNextNode()) {
    bool depends = llvm::is_contained(sources, op);
    op->walk([&](Operation *inner) {
      for (Value operand : inner->getOperands())
        depends |= found.contains(operand.getDefiningOp());
    });
    if (depends)
      found.insert(op);
  }
  return found;
}

namespace {

/// Raises one summand of a mixer's left operand. Nothing is changed before `build`.
class SummandRaiser {
public:
  SummandRaiser(const Summand &summand, bool isLinear, MatmulOp mixer)
      : weights(summand.weights), score(readScore(weights, batchesOf(mixer))), summand(summand),
        isLinear(isLinear), mixer(mixer), builder(mixer), b(builder, weights.op->getLoc()),
        isGuarded(weights.isGuarded) {
    if (isLinear)
      splitSteps();
    else
      gateByAnyFunction();
  }

  /// Gives the summand's share of the mixer's result, as `[batch, queries, heads, width]`.
  Value build(const Rules &rules) {
    // An earlier summand may have the same softmax, and its readers keep their uses till the end.
    readers = findLogSumExps(weights);
    SetVector<Operation *> later = dependentsOf(readers, mixer);
    if (!isLinear)
      normalize();
    AttentionOp op = buildAttention(b, *score, mixer);
    KeyRange range = settleMasks(op, isGuarded);
    if (rules.wantsRemarks())
      rules.fired(weights.op, rule::RaiseAttention, describe(range) + describeExtras(op));
    if (!readers.empty())
      lse = canShareLse(op, later) ? shareLse(op, later) : buildOwnLse();

    Value out = op.getOut();
    auto spread = [&](Value rows) { return b.spread(b.transpose(rows, {0, 2, 1}), shapeOf(out)); };
    if (isLinear && weights.buildShare)
      out = b.mul(out, spread(weights.buildShare(b, op.getLse())));
    for (const WeightStep &step : rowSteps)
      out = step.apply(b, out, spread(score->axes.buildRows(b, step.term)));
    return summand.isNegated ? b.op<NegOp>(out) : out;
  }

  /// Comes last, since a term of any summand may name a reader.
  void replaceReaders() {
    OpBuilder after(builder.getContext());
    for (Operation *reader : readers) {
      after.setInsertionPointAfterValue(lse);
      Value old = reader->getResult(0);
      old.replaceAllUsesWith(Build(after, reader->getLoc()).reshape(lse, shapeOf(old)));
    }
  }

  const Weights &weights;
  std::unique_ptr<Score> score;

private:
  void splitSteps() {
    Build &scalars = score->function.build();
    auto isPerRow = [&](const WeightStep &step) {
      return !score->axes.varies(step.term.layout(), KeyAxis);
    };
    bool needsGate = llvm::any_of(summand.steps, [&](const WeightStep &step) {
      return !step.term.splat() && !isPerRow(step);
    });
    for (const WeightStep &step : summand.steps) {
      if (step.term.splat() ? !needsGate : isPerRow(step)) {
        rowSteps.push_back(step);
        continue;
      }
      int inputs = score->pairwiseInputs;
      Value by = score->copy(step.term);
      score->gate =
          step.apply(scalars, score->gate ? score->gate : scalars.like(score->score, 1), by);
      // Zeroing the hidden weights once more is a guard; dropout is none.
      isGuarded |= step.kind >= WeightStep::KeepIf && score->pairwiseInputs == inputs;
    }
  }

  /// One walk sums the weights and another uses them, so both must round a large score alike.
  static Value shifted(Build &scalars, Value score, Value shift) {
    auto difference = scalars.op<SubOp>(score, shift);
    difference->setDiscardableAttr(attr::Exact, scalars.builder.getUnitAttr());
    return difference;
  }

  /// Every key has the weight 1 / keys, and the gate makes up for that.
  void gateByAnyFunction() {
    Build &scalars = score->function.build();
    Shape shape = score->axes.sizes;
    auto keys = static_cast<double>(std::exchange(shape[KeyAxis], 1));
    auto captureRows = [&](const Value *rows) {
      return score->capture(builder.getF32Type(), shape,
                            [=](Build &outside) { return outside.reshape(*rows, shape); });
    };
    Value weight = shifted(scalars, score->score, captureRows(&shift));
    weight = scalars.op<ExpOp>(scalars.sub(weight, captureRows(&remainder)));
    if (weights.buildShare)
      weight = scalars.mul(weight, captureRows(&share));
    score->substitute(weights.term, weight);
    score->gate = scalars.mul(score->copy(Term(mixer.getLhs())), keys);
    score->score = scalars.like(weight, 0);
  }

  /// A large `lse` has lost its last digits, as under a finite mask. A second one holds those.
  void normalize() {
    auto lseAbove = [&](Value rows) {
      Score own(weights, score->axes);
      Shape shape(ArrayRef(own.axes.sizes).drop_back());
      shape.push_back(1);
      if (rows) {
        Value each = own.capture(builder.getF32Type(), shape,
                                 [&](Build &outside) { return outside.reshape(rows, shape); });
        own.score = shifted(own.function.build(), own.score, each);
      }
      AttentionOp op = buildAttention(b, own, nullptr);
      settleMasks(op, isGuarded || !rows);
      return op.getLse();
    };
    shift = b.op<StopGradientOp>(lseAbove(nullptr));
    remainder = lseAbove(shift);
    if (weights.buildShare)
      share = weights.buildShare(b, b.add(shift, remainder));
  }

  /// Not if the op needs it itself, or if its guard would turn minus infinity into 0.
  bool canShareLse(AttentionOp op, const SetVector<Operation *> &later) {
    auto isLater = [&](Value value) { return later.contains(value.getDefiningOp()); };
    bool needsIt = isLater(mixer.getRhs()) || llvm::any_of(summand.steps, [&](const WeightStep &x) {
                     return isLater(x.term.value()) && score->axes.varies(x.term.layout(), KeyAxis);
                   });
    Score own(weights, score->axes);
    own.function.yield(weights.scores);
    const Shape &sizes = own.axes.sizes;
    return isLinear && !needsIt &&
           (op.getUnguarded() ||
            ScoreMask(own.function.region(), sizes[QueryAxis], sizes[KeyAxis]).isComplete);
  }

  Value shareLse(AttentionOp op, const SetVector<Operation *> &later) {
    for (Operation *each : later)
      each->moveBefore(mixer);
    return op.getLse();
  }

  Value buildOwnLse() {
    OpBuilder early(readers.front());
    Build before(early, readers.front()->getLoc());
    Score own(weights, score->axes);
    AttentionOp op = buildAttention(before, own, nullptr);
    settleMasks(op, /*isGuarded=*/false);
    return op.getLse();
  }

  std::string describeExtras(AttentionOp op) const {
    std::string text;
    if (size_t count = op.getCaptures().size())
      text += ", reads " + std::to_string(count) + (count == 1 ? " tensor" : " tensors");
    if (ScoreFunction(op).isGated())
      text += isLinear ? ", with a gate" : ", in three walks, as it is not linear in the weights";
    if (weights.buildShare)
      text += ", with a sink";
    return readers.empty() ? text : text + ", with its log-sum-exp";
  }

  const Summand &summand;
  bool isLinear;
  MatmulOp mixer;
  OpBuilder builder;
  Build b;
  bool isGuarded;
  SmallVector<WeightStep, 2> rowSteps;
  /// The ops that compute the log-sum-exp of the scores, and what stands in for them.
  SmallVector<Operation *> readers;
  Value lse;
  /// For each row, where the weights are `exp(score - shift - remainder) * share`.
  Value shift, remainder, share;
};

} // namespace

bool raiseAttention(MatmulOp mixer, const Rules &rules) {
  mixer = dropZeroValues(mixer);
  std::optional<Mixture> mixture = mixer->use_empty() ? std::nullopt : Mixture::of(mixer.getLhs());
  if (!mixture)
    return false;
  std::deque<SummandRaiser> raisers;
  for (const Summand &summand : mixture->summands) {
    const Weights &weights = summand.weights;
    if (weights.op->getBlock() != mixer->getBlock() || !isOnlyMixed(weights.op))
      return false;
    Score &score = *raisers.emplace_back(summand, mixture->isLinear, mixer).score;
    if (!score.readsDots)
      return false;
    if (StringRef why = checkMatmuls(score, mixer); !why.empty()) {
      rules.declined(weights.op, rule::RaiseAttention, why);
      return false;
    }
  }
  replaceWith(mixer, [&](Build &b) {
    Value sum;
    for (SummandRaiser &raiser : raisers) {
      Build atSoftmax(b.builder, raiser.weights.op->getLoc());
      Value part = atSoftmax.transpose(raiser.build(rules), Swap);
      sum = sum ? b.add(sum, b.reshape(part, shapeOf(sum))) : part;
    }
    return sum;
  });
  for (SummandRaiser &raiser : raisers)
    raiser.replaceReaders();
  return true;
}

void explainSoftmax(SoftmaxOp softmax, const Rules &rules) {
  if (!rules.wantsRemarks() || rankOf(softmax) < 2 || isOnlyMixed(softmax))
    return;
  std::unique_ptr<Score> score = readScore({softmax, Term(softmax), Term(softmax.getInput())}, 1);
  // Without a second matmul, only a softmax of batched products is a near miss.
  if (score->readsDots && rankOf(score->dots.front().getRhs()) > 2)
    rules.declined(softmax, rule::RaiseAttention,
                   "the weights are used for more than the left operand of a matmul");
}

} // namespace nc
