// Every gradient rule, and the walk that applies them.
#include "passes/graph/Gradients.h"

#include "dialect/Attributes.h"
#include "dialect/ir/Decoding.h"
#include "dialect/ir/Decompose.h"
#include "passes/graph/AttentionGradient.h"
#include "passes/graph/LossGradient.h"
#include "passes/graph/SliceGradients.h"

#include "llvm/ADT/TypeSwitch.h"

#include <numbers>

using namespace mlir;

namespace nc {

/// The longest chain of pointwise ops that is computed again in place of being kept.
static constexpr int MaxRecomputed = 12;

namespace {

class Backward : OpBuilder::Listener {
public:
  explicit Backward(Block &block)
      : block(block), builder(&block.back(), this), b(builder, block.back().getLoc()),
        isScalarRegion(block.getParentOp() && block.getParentOp()->hasTrait<Composite>()),
        mark(builder.getDictionaryAttr(
            builder.getNamedAttr(attr::Backward, builder.getUnitAttr()))) {}

  LogicalResult run(ValueRange wrt) {
    active.insert_range(wrt);
    if (failed(walkForward()))
      return failure();
    Operation *terminator = &block.back();
    Value result = terminator->getOperand(0);
    b.loc = result.getLoc();
    give(result, [&] { return b.like(result, 1); });
    for (Operation *op : llvm::reverse(activeOps))
      if (isa<LinearCrossEntropyOp, LinearLossOp>(op)) {
        lossRule(op);
      } else if (Value g = gradientOf(op->getResult(0));
                 g || (isa<AttentionOp>(op) && gradientOf(op->getResult(1)))) {
        b.loc = op->getLoc();
        applyRule(op, g);
      }
    b.loc = terminator->getLoc();
    for (Value x : wrt)
      terminator->insertOperands(terminator->getNumOperands(), gradientOrZeros(x));
    return success();
  }

private:
  /// A value that pointwise ops compute from `root` and splats alone.
  struct Chain {
    Value root;
    int length = 0;
  };

  void notifyOperationInserted(Operation *op, OpBuilder::InsertPoint previous) override {
    if (!isScalarRegion && op->getBlock() == &block)
      op->setDiscardableAttrs(mark);
  }

  //===--- The forward walk ---===//

  bool readsActive(Operation *op) {
    return op
        ->walk([&](Operation *inner) {
          bool reads = llvm::any_of(inner->getOperands(), [&](Value x) { return isActive(x); });
          return reads ? WalkResult::interrupt() : WalkResult::advance();
        })
        .wasInterrupted();
  }

  bool isActive(Value x) const { return active.contains(x); }

  static bool passesGradients(Operation *op) {
    return !isa<StopGradientOp, FloorOp, RoundOp>(op) &&
           llvm::any_of(op->getResults(),
                        [](Value x) { return isa<FloatType>(typeOf(x).getElementType()); });
  }

  /// Restates a composite that has no rule as it stands. Returns whether it did.
  bool restate(Operation *op) {
    auto attention = dyn_cast<AttentionOp>(op);
    auto anyActive = [&](ValueRange values) {
      return llvm::any_of(values, [&](Value x) { return isActive(x); });
    };
    bool peels = attention && anyActive(attention.getTables());
    bool decomposes = isa<AttentionGradOp>(op) || isLossGradient(op) ||
                      (isa<RopeOp>(op) && anyActive(op->getOperands().drop_front()));
    if (!peels && !decomposes)
      return false;
    OpBuilder before(op);
    Build build(before, op->getLoc());
    op->replaceAllUsesWith(decomposes ? decompose(build, op) : peelNormAndRope(build, op));
    op->erase();
    return true;
  }

  void noteChain(Operation *op) {
    if (isScalarRegion || !(op->hasTrait<Pointwise>() || isa<SoftcapOp>(op)))
      return;
    Chain chain;
    for (Value operand : op->getOperands()) {
      if (splatValue(operand))
        continue;
      Chain part = chains.lookup_or(operand, Chain{operand});
      if (chain.root && chain.root != part.root)
        return;
      chain = {part.root, std::max(chain.length, part.length + 1)};
    }
    if (chain.root && chain.length <= MaxRecomputed)
      chains[op->getResult(0)] = chain;
  }

  /// Finds the values that depend on `wrt`.
  LogicalResult walkForward() {
    Operation *done = nullptr;
    while (Operation *op = done ? done->getNextNode() : &block.front()) {
      if (passesGradients(op) && readsActive(op)) {
        if (isa<LoopOp, LaunchOp, PartialSumOp, PackOp, UnpackOp, CacheWriteOp, CachedAttentionOp,
                RoundRowsOp>(op))
          return emitError(op->getLoc())
                 << op->getName() << " has no gradient; keep it out of what nc.grad differentiates";
        if (restate(op))
          continue;
        for (Value result : op->getResults().take_front(
                 isa<LinearLossOp, AttentionOp>(op) ? op->getNumResults() : 1))
          if (isa<FloatType>(typeOf(result).getElementType()))
            active.insert(result);
        activeOps.push_back(op);
        noteChain(op);
        slices.note(op);
      }
      done = op;
    }
    return success();
  }

  //===--- What rules are made of ---===//

  /// The forward value `x`, for a backward op. An activation is computed again from its input, so
  /// that one tensor stays alive for all its steps.
  Value recall(Value x) {
    if (!chains.contains(x))
      return x;
    if (Value copy = recomputed.lookup(x))
      return copy;
    Operation *op = x.getDefiningOp();
    auto operands = llvm::map_to_vector(op->getOperands(), [&](Value y) { return recall(y); });
    Operation *copy = builder.clone(*op);
    copy->setOperands(operands);
    return recomputed[x] = copy->getResult(0);
  }

  /// Adds a term to the gradient of `x`. The term is only built if `x` needs it.
  void give(Value x, function_ref<Value()> term) {
    if (!isActive(x))
      return;
    // A weight's gradient is finished right here, however early the weight was transposed.
    if (auto view = x.getDefiningOp<TransposeOp>(); view && isa<BlockArgument>(view.getInput()))
      return rule(view, term());
    Value g = term();
    Value &sum = gradients[x];
    sum = sum ? b.add(sum, g) : g;
  }

  void giveValue(Value x, Value g) {
    give(x, [&] { return g; });
  }

  /// The gradient of `x` so far, or null.
  Value gradientOf(Value x) {
    for (Value term : slices.release(b, x))
      giveValue(x, term);
    return gradients.lookup(x);
  }

  Value gradientOrZeros(Value x) {
    Value g = gradientOf(x);
    return g ? g : b.like(x, 0);
  }

  Value where(Value condition, Value x) { return b.select(condition, x, b.like(x, 0)); }
  Value unless(Value condition, Value x) { return b.select(condition, b.like(x, 0), x); }
  Value isZero(Value x) { return b.compare(Predicate::Eq, x, b.like(x, 0)); }
  Value neg(Value x) { return b.op<NegOp>(x); }
  Value square(Value x) { return b.mul(x, x); }
  Value oneMinus(Value x) { return b.sub(b.like(x, 1), x); }

  void applyRule(Operation *op, Value g) {
    llvm::TypeSwitch<Operation *>(op)
        .Case<AddOp, SubOp, MulOp, DivOp, MaxOp, MinOp, PowOp, SelectOp, BroadcastOp, ReshapeOp,
              TransposeOp, SliceOp, PadOp, ConcatOp, DynamicSliceOp, UpdateOp, GatherOp,
              ScatterAddOp, TakeOp, ScatterOp, ReduceOp, CumsumOp, MatmulOp, LayerNormOp, RmsNormOp,
              L2NormOp, SoftmaxOp, ShiftOp, RopeOp, AttentionOp>(
            [&](auto known) { rule(known, g); })
        .Default([&](Operation *) { giveValue(op->getOperand(0), unaryRule(op, g)); });
  }

  //===--- Pointwise ops ---===//

  Value unaryRule(Operation *op, Value g) {
    auto x = [&] { return recall(op->getOperand(0)); };
    auto y = [&] { return recall(op->getResult(0)); };
    if (isa<NegOp>(op))
      return neg(g);
    if (isa<AbsOp>(op)) {
      Value isNegative = b.compare(Predicate::Lt, x(), b.like(g, 0));
      Value signedGradient = b.select(isNegative, neg(g), g);
      return unless(isZero(x()), signedGradient);
    }
    if (isa<ExpOp>(op))
      return b.mul(g, y());
    if (isa<LogOp>(op))
      return b.div(g, x());
    if (isa<TanhOp>(op))
      return b.mul(g, oneMinus(square(y())));
    if (auto softcap = dyn_cast<SoftcapOp>(op))
      return b.mul(g, oneMinus(square(b.mul(y(), 1.0 / softcap.getCap().convertToFloat()))));
    if (isa<SigmoidOp>(op))
      return b.mul(g, b.mul(y(), oneMinus(y())));
    if (isa<ErfOp>(op))
      return b.mul(g, b.mul(b.op<ExpOp>(neg(square(x()))), 2 * std::numbers::inv_sqrtpi));
    if (isa<SqrtOp>(op))
      return b.div(g, b.mul(y(), 2));
    if (isa<RsqrtOp>(op))
      return b.mul(g, b.mul(b.mul(square(y()), y()), -0.5));
    if (isa<SinOp>(op))
      return b.mul(g, b.op<CosOp>(x()));
    if (isa<CosOp>(op))
      return neg(b.mul(g, b.op<SinOp>(x())));
    if (isa<ConvertOp>(op)) // Between floats, as both sides are active. Gradients stay f32.
      return g;
    llvm::report_fatal_error("no gradient rule for " + op->getName().getStringRef());
  }

  void rule(AddOp op, Value g) {
    giveValue(op.getLhs(), g);
    giveValue(op.getRhs(), g);
  }

  void rule(SubOp op, Value g) {
    giveValue(op.getLhs(), g);
    give(op.getRhs(), [&] { return neg(g); });
  }

  void rule(MulOp op, Value g) {
    if (op.getLhs() == op.getRhs())
      return giveValue(op.getLhs(), b.mul(g, b.mul(recall(op.getLhs()), 2)));
    give(op.getLhs(), [&] { return b.mul(g, recall(op.getRhs())); });
    give(op.getRhs(), [&] { return b.mul(g, recall(op.getLhs())); });
  }

  void rule(DivOp op, Value g) {
    Value share = b.div(g, recall(op.getRhs()));
    giveValue(op.getLhs(), share);
    give(op.getRhs(), [&] { return neg(b.mul(share, recall(op))); });
  }

  void choose(Value condition, Value onTrue, Value onFalse, Value g) {
    give(onTrue, [&] { return where(condition, g); });
    give(onFalse, [&] { return unless(condition, g); });
  }

  void chooseBy(Predicate predicate, Value lhs, Value rhs, Value g) {
    Value left = recall(lhs);
    choose(b.compare(predicate, left, recall(rhs)), lhs, rhs, g);
  }

  void rule(MaxOp op, Value g) { chooseBy(Predicate::Gt, op.getLhs(), op.getRhs(), g); }
  void rule(MinOp op, Value g) { chooseBy(Predicate::Lt, op.getLhs(), op.getRhs(), g); }
  void rule(SelectOp op, Value g) { choose(op.getCondition(), op.getOnTrue(), op.getOnFalse(), g); }

  /// The selects give 0 where the formulas would give 0 times infinity.
  void rule(PowOp op, Value g) {
    Value base = recall(op.getLhs());
    Value exponent = recall(op.getRhs());
    give(op.getLhs(), [&] {
      Value derivative = b.mul(exponent, b.op<PowOp>(base, b.add(exponent, -1)));
      if (splatValue(exponent).value_or(0) == 0)
        derivative = unless(isZero(exponent), derivative);
      return b.mul(g, derivative);
    });
    give(op.getRhs(), [&] {
      Value power = recall(op);
      Value derivative = b.mul(power, b.op<LogOp>(base));
      return b.mul(g, unless(isZero(base), derivative));
    });
  }

  //===--- Moving elements ---===//

  void rule(BroadcastOp op, Value g) {
    ArrayRef<int64_t> input = shapeOf(op.getInput());
    Shape repeated;
    for (int64_t axis : llvm::seq(rankOf(g))) {
      size_t source = llvm::find(op.getAxes(), axis) - op.getAxes().begin();
      if (source == input.size() || input[source] != shapeOf(g)[axis])
        repeated.push_back(axis);
    }
    giveValue(op.getInput(), b.reshape(b.reduce(Reduction::Sum, g, repeated), input));
  }

  void rule(ReshapeOp op, Value g) {
    giveValue(op.getInput(), b.reshape(g, shapeOf(op.getInput())));
  }

  void rule(TransposeOp op, Value g) {
    Shape inverse(rankOf(g));
    for (int64_t axis : llvm::seq(rankOf(g)))
      inverse[op.getOrder()[axis]] = axis;
    giveValue(op.getInput(), b.transpose(g, inverse));
  }

  void rule(SliceOp op, Value g) {
    if (slices.hold(op, g))
      return;
    int64_t axis = op.getAxis();
    giveValue(op.getInput(), b.pad(g, axis, op.getStart(), shapeOf(op.getInput())[axis]));
  }

  void rule(PadOp op, Value g) {
    int64_t axis = op.getAxis();
    giveValue(op.getInput(), b.slice(g, axis, op.getStart(), shapeOf(op.getInput())[axis]));
  }

  void rule(ConcatOp op, Value g) {
    int64_t start = 0;
    for (Value part : op.getInputs()) {
      int64_t length = shapeOf(part)[op.getAxis()];
      give(part, [&] { return b.slice(g, op.getAxis(), start, length); });
      start += length;
    }
  }

  void rule(DynamicSliceOp op, Value g) {
    Value zeros = b.like(op.getInput(), 0);
    giveValue(op.getInput(), b.op<UpdateOp>(zeros, g, op.getStart(), op.getAxis()));
  }

  void rule(UpdateOp op, Value g) {
    Value part = op.getPart();
    give(op.getInput(),
         [&] { return b.op<UpdateOp>(g, b.like(part, 0), op.getStart(), op.getAxis()); });
    give(part,
         [&] { return b.op<DynamicSliceOp>(part.getType(), g, op.getStart(), op.getAxis()); });
  }

  /// Adds into the gradient so far, which spares a second table and a sum of the two.
  void rule(GatherOp op, Value g) {
    Value sum = b.op<ScatterAddOp>(gradientOrZeros(op.getTable()), op.getIds(), g);
    gradients[op.getTable()] = sum;
  }

  void rule(ScatterAddOp op, Value g) {
    giveValue(op.getTable(), g);
    give(op.getRows(), [&] { return b.op<GatherOp>(op.getRows().getType(), g, op.getIds()); });
  }

  void rule(TakeOp op, Value g) {
    Value sum = b.op<ScatterOp>(gradientOrZeros(op.getInput()), op.getIndices(), g, op.getAxis());
    gradients[op.getInput()] = sum;
  }

  void rule(ScatterOp op, Value g) {
    giveValue(op.getInput(), g);
    Value updates = op.getUpdates();
    give(updates,
         [&] { return b.op<TakeOp>(updates.getType(), g, op.getIndices(), op.getAxis()); });
  }

  //===--- Sums ---===//

  void rule(ReduceOp op, Value g) {
    Value x = op.getInput();
    Shape kept;
    for (int64_t axis : llvm::seq(rankOf(x)))
      if (!llvm::is_contained(op.getAxes(), axis))
        kept.push_back(axis);
    auto repeat = [&](Value y) { return b.broadcast(y, shapeOf(x), kept); };
    if (op.getKind() == Reduction::Sum)
      return giveValue(x, repeat(g));
    Value isMax = b.compare(Predicate::Eq, x, repeat(op));
    Value ties = b.reduce(Reduction::Sum, b.convert(isMax, builder.getF32Type()), op.getAxes());
    giveValue(x, where(isMax, repeat(b.div(g, ties))));
  }

  void rule(CumsumOp op, Value g) {
    giveValue(op.getInput(), b.op<CumsumOp>(g, op.getAxis(), !op.getReverse()));
  }

  void rule(MatmulOp op, Value g) {
    ArrayRef<int64_t> batch = shapeOf(op.getRhs()).drop_back(2);
    auto flattenRows = [&](Value x) {
      Shape shape(batch);
      shape.append({product(shapeOf(x).drop_front(batch.size()).drop_back()), shapeOf(x).back()});
      return b.reshape(x, shape);
    };
    give(op.getRhs(), [&] {
      Value columns = b.flip(flattenRows(op.getLhs()));
      return b.matmul(columns, flattenRows(g), op.getReads());
    });
    give(op.getLhs(), [&] { return b.matmul(g, b.flip(op.getRhs()), op.getReads()); });
  }

  //===--- Composites ---===//

  void rule(LayerNormOp op, Value g) {
    giveValue(op.getInput(), layerNormGrad(b, op.getInput(), g, op.getEps().convertToFloat()));
  }

  void rule(RmsNormOp op, Value g) {
    giveValue(op.getInput(), rmsNormGrad(b, op.getInput(), g, op.getEps().convertToFloat()));
  }

  void rule(L2NormOp op, Value g) {
    giveValue(op.getInput(), l2NormGrad(b, op.getInput(), g, op.getEps().convertToFloat()));
  }

  void rule(RopeOp op, Value g) {
    giveValue(op.getInput(), ropeGrad(b, g, op.getCos(), op.getSin()));
  }

  void rule(SoftmaxOp op, Value g) {
    Value mean = b.sumLast(b.mul(g, op));
    giveValue(op.getInput(), b.mul(op, b.sub(g, b.spread(mean, shapeOf(g)))));
  }

  void rule(ShiftOp op, Value g) {
    int64_t axis = op.getAxis();
    if (int64_t length = shapeOf(g)[axis]; length > 1)
      giveValue(op.getInput(), b.pad(b.slice(g, axis, 1, length - 1), axis, 0, length));
  }

  /// Fills `target` with `source` and its derivative by the first argument.
  static void differentiateRegion(Region &source, Region &target) {
    IRMapping mapping;
    source.cloneInto(&target, mapping);
    // This cannot fail: a scalar region holds only ops that have a rule.
    (void)appendGradients(target.front(), target.getArgument(0));
  }

  /// `g` is null if only the lse has a gradient.
  void rule(AttentionOp op, Value g) {
    for (auto [input, gradient] : differentiateAttention(b, op, g, gradientOf(op.getLse()),
                                                         [&](Value x) { return isActive(x); }))
      giveValue(input, gradient);
  }

  void lossRule(Operation *op) {
    b.loc = op->getLoc();
    auto seeds = llvm::map_to_vector(op->getResults(), [&](Value x) { return gradientOf(x); });
    for (auto [x, g] : differentiateLoss(b, op, seeds, [&](Value x) { return isActive(x); }))
      giveValue(x, g);
  }

  Block &block;
  OpBuilder builder;
  Build b;
  bool isScalarRegion;
  DictionaryAttr mark;

  DenseSet<Value> active;
  SmallVector<Operation *> activeOps;
  DenseMap<Value, Chain> chains;
  DenseMap<Value, Value> recomputed;
  DenseMap<Value, Value> gradients;
  SliceGradients slices;
};

} // namespace

LogicalResult appendGradients(Block &block, ValueRange wrt) { return Backward(block).run(wrt); }

} // namespace nc
