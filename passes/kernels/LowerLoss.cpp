#include "dialect/analysis/Bounds.h"
#include "dialect/ir/Decompose.h"
#include "passes/Marks.h"
#include "passes/Passes.h"
#include "passes/Rules.h"
#include "passes/batch/Slices.h"
#include "passes/graph/Simplify.h"

using namespace mlir;

namespace nc {
#define GEN_PASS_DEF_LOWERLOSS
#include "passes/Passes.h.inc"

namespace {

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
  SmallVector<Value> build(Build &b, ValueRange inputs) const {
    Value x = inputs[0];
    Value targets = inputs[1];
    Value products = b.matmul(x, weight, reads);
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
};

struct LowerLoss : impl::LowerLossBase<LowerLoss> {
  using Base::Base;

  void runOnOperation() override {
    Rules rules(disable, remarks);
    forEachBody(getOperation(), [&](Block &block) {
      bool changed = false;
      for (Operation &op : llvm::make_early_inc_range(block))
        llvm::TypeSwitch<Operation *>(&op).Case<LinearCrossEntropyOp, LinearCrossEntropyGradOp>(
            [&](auto loss) {
              lower(loss, rules);
              changed = true;
            });
      if (changed)
        simplify(block);
    });
  }

  template <typename Op> void lower(Op op, const Rules &rules) const {
    MarkingBuilder builder(op, "loss");
    Build b(builder, op.getLoc());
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
    auto transpose = op.getWeight().template getDefiningOp<TransposeOp>();
    chunk.storedFlipped = transpose != nullptr;
    {
      // Views of a weight stand outside any loop that it stands outside, so that it is packed once.
      OpBuilder::InsertionGuard guard(builder);
      builder.setInsertionPointAfterValue(op.getWeight());
      chunk.weight = b.slice(op.getWeight(), 1, 0, op.getClasses());
      chunk.flippedWeight = b.flip(chunk.weight);
    }

    SmallVector<Value> results;
    int64_t rows = rules.enabled("chunk-loss") ? chunkRows(tokens, op.getClasses()) : tokens;
    if (rows == tokens) {
      if (rules.enabled("chunk-loss"))
        rules.declined(op, "chunk-loss", "the logits fit in one chunk");
      results = chunk.build(b, inputs);
    } else {
      rules.fired(op, "chunk-loss", llvm::formatv("{0} tokens in chunks of {1}", tokens, rows));
      SmallVector<Type> totals;
      if (op->getNumResults() > 1)
        totals.push_back((chunk.storedFlipped ? chunk.flippedWeight : chunk.weight).getType());
      results = buildSlices(b, {tokens, rows, 1}, inputs, totals,
                            [&](Build &inner, int64_t, ValueRange slices, ValueRange sums) {
                              SmallVector<Value> values = chunk.build(inner, slices);
                              if (!sums.empty())
                                values[0] = inner.add(sums[0], values[0]);
                              return values;
                            });
    }
    if (op->getNumResults() > 1) {
      int64_t columns = shapeOf(op.getWeight())[1];
      Value dweight = chunk.storedFlipped ? b.flip(b.pad(results[0], 0, 0, columns))
                                          : b.pad(results[0], 1, 0, columns);
      results = {results[1], results[2], dweight};
    }
    for (auto [old, result] : llvm::zip(op->getResults(), results))
      old.replaceAllUsesWith(b.reshape(result, shapeOf(old)));
    op.erase();
  }

  int64_t chunkRows(int64_t tokens, int64_t classes) const {
    int64_t wanted = std::max<int64_t>({minRows, chunkBytes / (4 * classes), 1});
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
