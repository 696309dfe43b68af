// The rule that raises `softmax(score(q @ k^T)) @ v`.
//
// The rule does not match the views around the two matmuls. It reads their operands as
// `[batch, heads, time, width]`, which the order of their elements allows, and leaves it to
// nc-simplify to cancel its own views against the model's.
#include "dialect/analysis/Kernels.h"
#include "passes/graph/Mask.h"
#include "passes/graph/Raise.h"

#include "dialect/ir/Verify.h"

#include <numeric>

using namespace mlir;

namespace nc {

/// The longest list of numbers, one for each head, that a score function may hold.
static constexpr int64_t MaxListed = 64;

/// The matmul that takes the weights as its left operand, if nothing else uses them.
static MatmulOp findMixer(Value weights) {
  while (weights.hasOneUse()) {
    Operation *user = *weights.user_begin();
    if (auto matmul = dyn_cast<MatmulOp>(user))
      return matmul.getLhs() == weights ? matmul : nullptr;
    if (!isa<ReshapeOp>(user))
      break;
    weights = user->getResult(0);
  }
  return nullptr;
}

namespace {

/// The score function, with the scores read as `[batch, heads, queries, keys]`.
class Score {
public:
  Score(SoftmaxOp softmax, int64_t batch)
      : keys(shapeOf(softmax).back()), queries(shapeOf(softmax).drop_back().back()), batch(batch),
        heads(sizeOf(softmax) / (batch * queries * keys)),
        function(softmax.getLoc(), 3, [this](const Term &term) { return leaf(term); }) {
    function.yield(Term(softmax.getInput()));
  }

  int64_t keys, queries, batch, heads;
  MatmulOp dot;
  ScalarCopy function;

private:
  Value leaf(const Term &term) {
    if (auto iota = term.as<IotaOp>())
      return position(iota, term.layout());
    if (auto constant = term.as<ConstantOp>(); constant && isPerHead(term))
      return lookUp(constant, term.layout());
    auto matmul = term.as<MatmulOp>();
    if (!matmul || (dot && dot != matmul))
      return function.refuse("the scores depend on a tensor other than the dot products");
    dot = matmul;
    if (!term.inOrder() || shapeOf(dot).back() != keys)
      return function.refuse("the dot products are transposed or repeated before the softmax");
    return function.region().getArgument(0);
  }

  Value position(IotaOp iota, const Layout &layout) {
    Layout own;
    for (auto [axis, size] : llvm::enumerate(shapeOf(iota)))
      own.push_back({size, static_cast<int64_t>(axis) == iota.getAxis() ? 1 : 0});
    Value index = indexOf(compose(layout, normalized(own)));
    return index ? function.build().convert(index, iota.getType().getElementType()) : nullptr;
  }

  bool isPerHead(const Term &term) const {
    std::optional<Layout> within = compose({{queries * keys, 1}}, term.layout());
    return within && isRepeated(*within) && sizeOf(term.value()) <= MaxListed &&
           typeOf(term.value()).getElementType().isF32();
  }

  /// A list of numbers, such as ALiBi's slopes, becomes a chain of selects.
  Value lookUp(ConstantOp constant, const Layout &layout) {
    Value index = indexOf(layout);
    if (!index)
      return nullptr;
    Build &b = function.build();
    Value result;
    for (auto [place, number] : llvm::enumerate(constant.getValue().getValues<float>())) {
      Value entry = b.like(function.region().getArgument(0), number);
      Value here = b.compare(Predicate::Eq, index, b.like(index, static_cast<double>(place)));
      result = result ? b.select(here, entry, result) : entry;
    }
    return result;
  }

  /// Which element a score reads under `layout`: a sum of digits of the head, the query and the
  /// key.
  Value indexOf(const std::optional<Layout> &layout) {
    Layout axes = rowMajor({batch, heads, queries, keys});
    Build &b = function.build();
    Value sum = b.like(function.region().getArgument(1), 0);
    for (unsigned axis : llvm::seq(4)) {
      std::optional<Layout> digits = layout ? compose(axes[axis], *layout) : std::nullopt;
      if (!digits || (axis == 0 && !isRepeated(*digits)))
        return function.refuse("the scores depend on a position other than head, query and key");
      int64_t place = axes[axis].size;
      for (Digit digit : *digits) {
        place /= digit.size;
        if (digit.stride != 0)
          sum = b.add(sum, b.mul(digitOf(axis, axes[axis].size, place, digit.size),
                                 static_cast<double>(digit.stride)));
      }
    }
    return sum;
  }

  /// `argument / place % size`, for an argument below `limit`.
  Value digitOf(unsigned argument, int64_t limit, int64_t place, int64_t size) {
    Build &b = function.build();
    auto over = [&](Value x, int64_t n) {
      return n == 1 ? x : b.div(x, b.like(x, static_cast<double>(n)));
    };
    Value x = over(function.region().getArgument(argument), place);
    return place * size == limit ? x : b.sub(x, b.mul(over(x, size), static_cast<double>(size)));
  }
};

} // namespace

/// The batch size that the shape of the scores suggests.
static int64_t likelyBatch(SoftmaxOp softmax, MatmulOp mixer) {
  int64_t batches = mixer ? batchesOf(mixer) : 1;
  return rankOf(softmax) > 2 ? std::gcd(shapeOf(softmax).front(), batches) : 1;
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

static Value buildAttention(Build &b, Score &score, MatmulOp mixer, ScoreMask &mask) {
  int64_t width = shapeOf(score.dot.getLhs()).back();
  int64_t valueWidth = shapeOf(mixer).back();
  int64_t keyHeads = batchesOf(mixer) / score.batch;
  Shape keyShape{score.batch, keyHeads, width, score.keys};
  Shape valueShape{score.batch, keyHeads, score.keys, valueWidth};
  int64_t copies = std::gcd(copiesOfHeads(Term(score.dot.getRhs()), rowMajor(keyShape)[1]),
                            copiesOfHeads(Term(mixer.getRhs()), rowMajor(valueShape)[1]));
  const Shape swap{0, 2, 1, 3};
  Value q = buildOperand(b, score.dot.getLhs(), {score.batch, score.heads, score.queries, width},
                         swap, 1);
  Value k = buildOperand(b, score.dot.getRhs(), keyShape, {0, 3, 1, 2}, copies);
  Value v = buildOperand(b, mixer.getRhs(), valueShape, swap, copies);

  Type out = typeOf(q).clone({score.batch, score.queries, score.heads, valueWidth});
  Type lse = typeOf(q).clone({score.batch, score.heads, score.queries});
  auto op = b.op<AttentionOp>(TypeRange{out, lse}, ValueRange{q, k, v});
  op.setReads(mixer.getReads());
  op.getScore().takeBody(score.function.region());
  // A finite mask may have to wait for the bound that nc-fuse-composites finds.
  mask.harden(op);
  return b.transpose(op.getOut(), swap);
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

/// Why the two matmuls are not those of one attention, or an empty string.
static StringRef checkMatmuls(Score &score, MatmulOp mixer) {
  if (!mixer || shapeOf(mixer.getLhs()).back() != score.keys)
    return "the weights are not used just once, as the left operand of a matmul";
  int64_t batches = batchesOf(mixer);
  if (batchesOf(score.dot) != batches || (score.batch * score.heads) % batches != 0)
    return "the two matmuls do not group the heads alike";
  if (score.dot.getReads() != mixer.getReads())
    return "the two matmuls read different types";
  if (std::max({score.heads, score.queries, score.keys}) > MaxPosition)
    return "it is too long for positions of i32";
  return "";
}

bool raiseAttention(SoftmaxOp softmax, const Rules &rules) {
  if (rankOf(softmax) < 2 || softmax->use_empty())
    return false;
  MatmulOp mixer = findMixer(softmax);
  auto score = std::make_unique<Score>(softmax, likelyBatch(softmax, mixer));
  // Without a second matmul, only a softmax of batched products is a near miss.
  if (!score->dot || (!mixer && rankOf(score->dot.getRhs()) == 2))
    return false;
  // A score function may tell the first axis apart only if that counts heads.
  if (rankOf(softmax) == 3 && !score->function.refusal().empty())
    score = std::make_unique<Score>(softmax, 1);

  std::optional<ScoreMask> mask;
  StringRef why = checkMatmuls(*score, mixer);
  if (why.empty())
    why = score->function.refusal();
  if (why.empty())
    why = mask.emplace(score->function.region(), score->queries, score->keys).refusal;
  if (!why.empty()) {
    rules.declined(softmax, rule::RaiseAttention, why);
    return false;
  }
  if (rules.wantsRemarks())
    rules.fired(softmax, rule::RaiseAttention, describe(mask->range));
  replaceWith(mixer, [&](Build &b) {
    Build atSoftmax(b.builder, softmax.getLoc());
    return buildAttention(atSoftmax, *score, mixer, *mask);
  });
  return true;
}

} // namespace nc
