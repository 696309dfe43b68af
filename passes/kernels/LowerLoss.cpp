#include "dialect/analysis/Bounds.h"
#include "dialect/analysis/Kernels.h"
#include "dialect/ir/Decompose.h"
#include "dialect/ir/LinearLoss.h"
#include "passes/Marks.h"
#include "passes/Passes.h"
#include "passes/Rules.h"
#include "passes/batch/Slices.h"
#include "passes/graph/Simplify.h"
#include "passes/kernels/CountedRows.h"
#include "passes/kernels/Groups.h"

using namespace mlir;

namespace nc {
#define GEN_PASS_DEF_LOWERLOSS
#include "passes/Passes.h.inc"

namespace {

/// The products `x @ weight` with one row for each token, if the block computes them before `loss`
/// for another use, as a model does that returns its logits. Otherwise null.
Value knownProducts(Build &b, Operation *loss, Value x, Value weight, Precision reads) {
  for (Operation *user : weight.getUsers()) {
    auto matmul = dyn_cast<MatmulOp>(user);
    if (matmul && matmul.getRhs() == weight && matmul.getReads() == reads &&
        stripReshapes(matmul.getLhs()) == stripReshapes(x) &&
        matmul->getBlock() == loss->getBlock() && matmul->isBeforeInBlock(loss))
      return b.reshape(matmul, {product(shapeOf(x).drop_back()), shapeOf(weight)[1]});
  }
  return nullptr;
}

/// The number of each token, by which a chunk finds its rows in whatever order it walks them.
Value tokenNumbers(Build &b, int64_t tokens) { return b.iota({tokens}, 0, b.builder.getI32Type()); }

Value rowsOf(Build &b, Value products, Value numbers) {
  return b.op<GatherOp>(typeOf(products).clone({sizeOf(numbers), shapeOf(products)[1]}), products,
                        numbers);
}

/// The loss of some tokens in primitives.
struct Chunk {
  /// Only the columns that count.
  Value weight;
  Value flippedWeight;
  Region &logit;
  Precision reads;
  bool picksFirst;
  bool bounded;

  /// Takes x, targets and, for a gradient, dlosses. Gives the losses, or dweight, losses and dx.
  /// With `known`, the tokens' numbers come last.
  SmallVector<Value> build(Build &b, ValueRange inputs) const {
    Value x = inputs[0];
    Value targets = inputs[1];
    Value products = known ? b.slice(rowsOf(b, known, inputs.back()), 1, 0, shapeOf(weight)[1])
                           : b.matmul(x, weight, reads);
    inputs = inputs.drop_back(known ? 1 : 0);
    SmallVector<Value> mapped = applyRegion(b, logit, products);
    ArrayRef<int64_t> shape = shapeOf(mapped[0]);
    Value rowMax = bounded ? nullptr : b.reduce(Reduction::Max, mapped[0], {1});
    Value powers = b.op<ExpOp>(bounded ? mapped[0] : b.sub(mapped[0], b.spread(rowMax, shape)));
    Value total = b.sumLast(powers);
    Value isTarget = b.compare(Predicate::Eq, b.iota(shape, 1, typeOf(targets).getElementType()),
                               b.spread(targets, shape));
    // A target past the classes picks nothing, and the maximum must count all the same.
    Value picked =
        b.sumLast(b.select(isTarget, picksFirst ? products : mapped[0], b.like(powers, 0)));
    if (picksFirst) {
      Value isClass =
          b.compare(Predicate::Lt, targets, b.like(targets, static_cast<double>(shape[1])));
      picked = b.select(isClass, applyRegion(b, logit, picked)[0], b.like(total, 0));
    }
    if (!bounded)
      picked = b.sub(picked, rowMax);
    Value counted = b.compare(Predicate::Ge, targets, b.like(targets, 0));
    Value losses = b.select(counted, b.sub(b.op<LogOp>(total), picked), b.like(total, 0));
    if (inputs.size() == 2)
      return {losses};

    Value seed = b.select(counted, inputs[2], b.like(total, 0));
    Value dlogits = b.sub(b.mul(powers, b.spread(b.div(seed, total), shape)),
                          b.select(isTarget, b.spread(seed, shape), b.like(powers, 0)));
    Value dproducts = b.mul(dlogits, mapped[1]);
    Value dx = b.matmul(dproducts, flippedWeight, reads);
    return {storedFlipped ? b.matmul(b.flip(dproducts), x, reads)
                          : b.matmul(b.flip(x), dproducts, reads),
            losses, dx};
  }

  /// Whether the weight is stored [classes, width], so that its gradient should be too.
  bool storedFlipped = false;
  Value known = nullptr;
};

/// Builds the terms of the totals and then the other results, for some tokens of each input.
using ChunkBody = function_ref<SmallVector<Value>(Build &, ValueRange)>;

/// Whether any op that reads `op`, directly or through views, passes a test.
bool isReadBy(Operation *op, function_ref<bool(Operation *)> test) {
  return llvm::any_of(op->getUsers(), [&](Operation *user) {
    return isFree(user) ? isReadBy(user, test) : test(user);
  });
}

/// How many rows of `classes` the kernels of `body` would pass through memory for each token.
double storedRows(Build &b, ValueRange inputs, int64_t classes, ChunkBody body) {
  Block trial;
  OpBuilder::InsertionGuard guard(b.builder);
  b.builder.setInsertionPointToEnd(&trial);
  b.op<YieldOp>(body(b, inputs));
  simplify(trial);
  int64_t logits = shapeOf(inputs.front()).front() * classes, bytes = 0;
  for (const Group &group : groupOps(trial, Rules({}, false), {.prologues = true}))
    for (Operation *op : group.ops) {
      auto readsFromMemory = [&](Operation *user) {
        return !isa<YieldOp>(user) && !llvm::is_contained(group.ops, user);
      };
      if (2 * sizeOf(op->getResult(0)) > logits && isReadBy(op, readsFromMemory))
        bytes += bytesOf(op->getResult(0));
    }
  return static_cast<double>(bytes) / static_cast<double>(4 * logits);
}

struct LowerLoss : impl::LowerLossBase<LowerLoss> {
  using Base::Base;

  void runOnOperation() override {
    Rules rules(disable, remarks);
    forEachBody(getOperation(), [&](Block &block) {
      auto losses = llvm::filter_to_vector(
          llvm::make_pointer_range(block),
          llvm::IsaPred<LinearCrossEntropyOp, LinearCrossEntropyGradOp, LinearLossOp>);
      for (Operation *op : losses) {
        MarkingBuilder builder(op, "loss");
        Build b(builder, op->getLoc());
        SmallVector<Value> results =
            llvm::TypeSwitch<Operation *, SmallVector<Value>>(op)
                .Case<LinearCrossEntropyOp, LinearCrossEntropyGradOp, LinearLossOp>(
                    [&](auto loss) { return lower(b, loss, rules); });
        for (auto [old, result] : llvm::zip(op->getResults(), results))
          old.replaceAllUsesWith(b.reshape(result, shapeOf(old)));
        op->erase();
      }
      if (!losses.empty())
        simplify(block);
    });
  }

  template <typename Op> SmallVector<Value> lower(Build &b, Op op, const Rules &rules) const {
    int64_t tokens = sizeOf(op.getTargets());
    SmallVector<Value> inputs{b.reshape(op.getX(), {tokens, shapeOf(op.getX()).back()})};
    for (Value perToken : op.getOperands().drop_front(2))
      inputs.push_back(b.reshape(perToken, {tokens}));

    Chunk chunk{.logit = op.getLogit(), .reads = op.getReads(), .picksFirst = picksFirst};
    chunk.bounded = rules.enabled("bounded-loss") &&
                    Bounds(op.getLogit(), std::nullopt).ofResult() <= SafeExponent;
    if (chunk.bounded)
      rules.fired(op, "bounded-loss", "the logits are bounded, so the softmax needs no maximum");
    else if (rules.enabled("bounded-loss"))
      rules.declined(op, "bounded-loss", "no softcap is known to keep the logits small");
    chunk.known = knownProducts(b, op, op.getX(), op.getWeight(), op.getReads());
    if (chunk.known)
      inputs.push_back(tokenNumbers(b, tokens));
    chunk.storedFlipped = isStoredFlipped(op.getWeight());
    std::tie(chunk.weight, chunk.flippedWeight) = viewsOf(b, op.getWeight(), op.getClasses());

    SmallVector<Type> totals;
    if (op->getNumResults() > 1)
      totals.push_back((chunk.storedFlipped ? chunk.flippedWeight : chunk.weight).getType());
    SmallVector<Value> results =
        walk(b, op, op.getClasses(), inputs, totals, rules,
             [&](Build &inner, ValueRange slices) { return chunk.build(inner, slices); });
    if (totals.empty())
      return results;
    int64_t columns = shapeOf(op.getWeight())[1];
    return {results[1], results[2],
            chunk.storedFlipped ? b.flip(b.pad(results[0], 0, 0, columns))
                                : b.pad(results[0], 1, 0, columns)};
  }

  SmallVector<Value> lower(Build &b, LinearLossOp op, const Rules &rules) const {
    LinearLoss loss{op};
    SmallVector<Value> inputs, flipped, known;
    for (auto [index, operand] : llvm::enumerate(op.getOperands()))
      if (loss.isPerToken(index))
        inputs.push_back(loss.flatten(b, operand));
    for (Value weight : op.getWeights())
      flipped.push_back(viewsOf(b, weight, shapeOf(weight)[1]).second);
    for (auto [x, weight] : llvm::zip(op.getXs(), op.getWeights()))
      known.push_back(knownProducts(b, op, x, weight, op.getReads()));
    if (llvm::any_of(known, [](Value all) { return all != nullptr; }))
      inputs.push_back(tokenNumbers(b, loss.count()));

    // The loop gives its totals first, and a weight's in the layout that the weight is stored in.
    auto all = llvm::seq<size_t>(op.getNumResults());
    auto sums = llvm::filter_to_vector(all, [&](size_t i) { return !loss.givesPerToken(i); });
    SmallVector<size_t> order = sums;
    llvm::copy_if(all, std::back_inserter(order), [&](size_t i) { return loss.givesPerToken(i); });
    auto turn = [&](Build &build, size_t result, Value value) {
      size_t operand = loss.givesPerToken(result) ? 0 : loss.wrt()[result - loss.values().size()];
      bool flips = loss.isWeight(operand) && isStoredFlipped(op.getOperand(operand));
      return flips ? build.flip(value) : value;
    };
    SmallVector<Type> totals;
    for (size_t result : sums)
      totals.push_back(turn(b, result, b.like(op.getResult(result), 0)).getType());

    auto body = [&](Build &inner, ValueRange slices) {
      SmallVector<Value> operands = op.getOperands();
      for (auto slice = slices.begin(); auto [index, operand] : llvm::enumerate(operands))
        if (loss.isPerToken(index))
          operand = *slice++;
      auto products = llvm::map_to_vector(
          known, [&](Value all) { return all ? rowsOf(inner, all, slices.back()) : all; });
      SmallVector<Value> values = loss.build(inner, operands, flipped, products);
      return llvm::map_to_vector(order, [&](size_t i) { return turn(inner, i, values[i]); });
    };
    SmallVector<Value> results(order.size());
    for (auto [i, value] :
         llvm::zip(order, walk(b, op, loss.classes(), inputs, totals, rules, body)))
      results[i] = turn(b, i, value);
    return results;
  }

  static bool isStoredFlipped(Value weight) { return weight.getDefiningOp<TransposeOp>(); }

  /// The first columns of a weight, and their transpose. They stand outside any loop that the
  /// weight stands outside, so that it is packed once.
  static std::pair<Value, Value> viewsOf(Build &b, Value weight, int64_t columns) {
    OpBuilder::InsertionGuard guard(b.builder);
    b.builder.setInsertionPointAfterValue(weight);
    Value used = b.slice(weight, 1, 0, columns);
    return {used, b.flip(used)};
  }

  SmallVector<Value> walk(Build &b, Operation *op, int64_t classes, ValueRange inputs,
                          TypeRange totals, const Rules &rules, ChunkBody body) const {
    int64_t tokens = shapeOf(inputs.front()).front();
    // A cross-entropy stores its logits and their gradient. What stores more gets shorter chunks.
    double share = 1;
    if (auto general = dyn_cast<LinearLossOp>(op)) {
      classes /= std::ssize(general.getXs());
      share = 2 / std::max(2.0, storedRows(b, inputs, classes, body));
    }
    int64_t rows = rules.enabled("chunk-loss") ? chunkRows(tokens, classes, share) : tokens;
    if (rows == tokens) {
      if (rules.enabled("chunk-loss"))
        rules.declined(op, "chunk-loss", "the logits fit in one chunk");
      return body(b, inputs);
    }
    rules.fired(op, "chunk-loss", llvm::formatv("{0} tokens in chunks of {1}", tokens, rows));
    auto accumulate = [&](Build &inner, int64_t, ValueRange slices, ValueRange sums) {
      SmallVector<Value> values = body(inner, slices);
      for (auto [value, sum] : llvm::zip(values, sums))
        value = inner.add(sum, value);
      return values;
    };
    if (Value counted = rowsToKeep(b, op, classes, rules))
      return buildCountedSlices(b, counted, rows, inputs, totals, accumulate);
    return buildSlices(b, {tokens, rows, 1}, inputs, totals, accumulate);
  }

  /// Null if all are to be computed.
  Value rowsToKeep(Build &b, Operation *op, int64_t classes, const Rules &rules) const {
    constexpr StringLiteral Rule = "skip-ignored";
    if (!rules.enabled(Rule))
      return nullptr;
    Value counted;
    if (skipClasses == 0)
      rules.declined(op, Rule, "the target replays a fixed list of launches");
    else if (classes < skipClasses)
      rules.declined(op, Rule, "with so few classes, moving the rows would cost too much");
    else if (counted = countedRows(b, op); !counted)
      rules.declined(op, Rule, "some term counts for every token");
    else
      rules.fired(op, Rule, "tokens that count come first, and chunks with none are skipped");
    return counted;
  }

  int64_t chunkRows(int64_t tokens, int64_t classes, double share) const {
    int64_t wanted = std::max<int64_t>({minRows, chunkBytes / (4 * classes), 1});
    if (share < 1)
      wanted = static_cast<int64_t>(llvm::bit_floor(
          std::max<uint64_t>(static_cast<uint64_t>(share * static_cast<double>(wanted)), 1)));
    if (2 * tokens <= 3 * wanted)
      return tokens;
    // Equal chunks need only one set of kernels.
    for (int64_t distance = 0; 2 * distance < wanted; ++distance)
      for (int64_t rows : {wanted + distance, wanted - distance})
        if (tokens % rows == 0)
          return rows;
    return wanted;
  }
};

} // namespace
} // namespace nc
