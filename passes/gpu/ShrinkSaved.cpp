// Lets the backward pass of a bf16 model read fewer bytes. The forward pass keeps its numbers.
#include "dialect/analysis/Kernels.h"
#include "dialect/ir/Build.h"
#include "dialect/ir/Narrow.h"
#include "passes/Marks.h"
#include "passes/Passes.h"
#include "passes/Rules.h"
#include "passes/graph/Simplify.h"

using namespace mlir;

namespace nc {
#define GEN_PASS_DEF_SHRINKSAVED
#include "passes/Passes.h.inc"

namespace {

/// A tensor of up to this size costs no more in f32.
constexpr int64_t Tiny = 256;

bool roundsToBf16(Operation *op) {
  return isa<ConvertOp>(op) && typeOf(op->getResult(0)).getElementType().isBF16() &&
         typeOf(op->getOperand(0)).getElementType().isF32();
}

/// Whether the value is an f32 tensor that a kernel would have to store.
bool isComputed(Value value) {
  Operation *maker = value.getDefiningOp();
  return maker && (isPointwise(maker) || isa<GatherOp>(maker)) && !widenedBy(value) &&
         typeOf(value).getElementType().isF32() && sizeOf(value) > Tiny;
}

using Uses = SmallVector<OpOperand *>;

/// Where the backward pass reads `value`, through any reshapes of the forward pass.
void collectBackwardUses(Value value, Uses &uses) {
  for (OpOperand &use : value.getUses()) {
    if (isa<ReshapeOp>(use.getOwner()))
      collectBackwardUses(use.getOwner()->getResult(0), uses);
    else if (isBackward(use.getOwner()))
      uses.push_back(&use);
  }
}

class Shrinker {
public:
  Shrinker(Block &block, const Rules &rules) : block(block), rules(rules) {}

  void recoverSaved() {
    for (Operation *op : opsWhere(roundsToBf16))
      if (auto product = op->getOperand(0).getDefiningOp<MulOp>();
          product && !isBackward(product) && product->getBlock() == &block && isComputed(product)) {
        recoverFromSquare(product, op->getResult(0));
        recoverFromNorm(product, op->getResult(0));
      }
  }

  void saveBf16() {
    for (Operation &op : block)
      if (isBackward(&op) && llvm::any_of(op.getOperands(), [&](Value operand) {
            auto source = dyn_cast_or_null<ConvertOp>(operand.getDefiningOp());
            return coarse.contains(operand) ||
                   (source && isBackward(source) && roundsToBf16(source));
          }))
        coarse.insert_range(op.getResults());
    for (Operation *op : opsWhere([](Operation *op) { return op->getNumResults() == 1; })) {
      if (auto scatter = dyn_cast<ScatterAddOp>(op))
        roundRows(scatter);
      else if (!isBackward(op) && isComputed(op->getResult(0)))
        roundFactor(op->getResult(0));
    }
  }

private:
  SmallVector<Operation *> opsWhere(llvm::function_ref<bool(Operation *)> wanted) {
    return llvm::filter_to_vector(llvm::make_pointer_range(block), wanted);
  }

  /// Lets the uses read what `make` builds before the first of them.
  void replace(const Uses &uses, llvm::function_ref<Value(Build &)> make) {
    Operation *first = uses[0]->getOwner();
    for (OpOperand *use : uses)
      if (use->getOwner()->isBeforeInBlock(first))
        first = use->getOwner();
    MarkingBuilder builder(first);
    Build build(builder, first->getLoc());
    Value value = make(build);
    for (OpOperand *use : uses)
      use->set(build.reshape(value, shapeOf(use->get())));
  }

  /// Whether there are uses, and all of them are in this block, after `stored`, and as wanted.
  bool allAre(const Uses &uses, Value stored, llvm::function_ref<bool(OpOperand &)> wanted) const {
    return !uses.empty() && llvm::all_of(uses, [&](OpOperand *use) {
      return use->getOwner()->getBlock() == &block &&
             stored.getDefiningOp()->isBeforeInBlock(use->getOwner()) && wanted(*use);
    });
  }

  static Value widen(Build &build, Value stored) {
    return build.convert(stored, build.builder.getF32Type());
  }

  /// relu(x) is the root of its square, and serves for x where only its positive part matters.
  void recoverFromSquare(MulOp square, Value stored) {
    auto relu = square.getLhs().getDefiningOp<MaxOp>();
    if (square.getLhs() != square.getRhs() || !relu || splatValue(relu.getRhs()) != 0.0)
      return;
    Uses uses;
    collectBackwardUses(relu.getLhs(), uses);
    collectBackwardUses(relu, uses);
    if (!allAre(uses, stored, [&](OpOperand &use) {
          Operation *user = use.getOwner();
          if (stripReshapes(use.get()) == relu)
            return isPointwise(user);
          auto compare = dyn_cast<CompareOp>(user);
          bool clips = compare ? compare.getPredicate() == Predicate::Gt ||
                                     compare.getPredicate() == Predicate::Le
                               : isa<MaxOp>(user);
          return clips && splatValue(user->getOperand(1)) == 0.0;
        })) {
      if (!uses.empty())
        rules.declined(square, "recover-saved", "the backward pass needs more than the ReLU");
      return;
    }
    // An exact root would take its slow path for every zero.
    replace(uses, [&](Build &build) {
      Value wide = widen(build, stored);
      Value least = build.like(wide, std::numeric_limits<float>::min());
      return build.mul(wide, build.op<RsqrtOp>(build.op<MaxOp>(wide, least)));
    });
    rules.fired(square, "recover-saved", "the backward pass takes the root of this square");
  }

  /// x is its norm over the row's factor, which an epsilon keeps finite.
  void recoverFromNorm(MulOp norm, Value stored) {
    auto spread = norm.getRhs().getDefiningOp<BroadcastOp>();
    auto factor = spread ? spread.getInput().getDefiningOp<RsqrtOp>() : nullptr;
    auto sum = factor ? factor->getOperand(0).getDefiningOp<AddOp>() : nullptr;
    auto origin = norm->getAttrOfType<StringAttr>(attr::Origin);
    if (!sum || splatValue(sum.getRhs()).value_or(0) <= 0 || !origin || origin != "rms_norm" ||
        !isComputed(norm.getLhs()))
      return;
    Uses uses;
    collectBackwardUses(norm.getLhs(), uses);
    if (!allAre(uses, stored, [](OpOperand &use) { return isa<MulOp>(use.getOwner()); }))
      return;
    replace(uses, [&](Build &build) {
      Value inverse = build.div(build.like(factor, 1), factor);
      return build.mul(widen(build, stored),
                       build.broadcast(inverse, shapeOf(norm), spread.getAxes()));
    });
    rules.fired(norm, "recover-saved", "the backward pass undoes this norm");
  }

  static Value narrow(Value value) {
    MarkingBuilder builder(value.getDefiningOp());
    builder.setInsertionPointAfterValue(value);
    return Build(builder, value.getLoc()).convert(value, builder.getBF16Type());
  }

  /// Rounding one factor adds no more error than the other has.
  void roundFactor(Value value) {
    Uses uses;
    collectBackwardUses(value, uses);
    if (!allAre(uses, value, [&](OpOperand &use) {
          Operation *user = use.getOwner();
          return isa<MulOp>(user) && coarse.contains(user->getOperand(1 - use.getOperandNumber()));
        }))
      return;
    Value stored = narrow(value);
    for (OpOperand *use : uses)
      replace({use}, [&](Build &build) { return widen(build, stored); });
    rules.fired(value.getDefiningOp(), "save-bf16", "is saved as bf16 for the backward pass");
  }

  void roundRows(ScatterAddOp scatter) {
    Value rows = stripReshapes(scatter.getRows());
    if (!coarse.contains(rows) || !isComputed(rows) || !rows.hasOneUse())
      return;
    Value stored = narrow(rows);
    replace({&scatter.getRowsMutable()}, [&](Build &build) { return widen(build, stored); });
    rules.fired(scatter, "save-bf16", "reads its rows as bf16");
  }

  Block &block;
  const Rules &rules;
  /// The gradients that came through bf16.
  llvm::DenseSet<Value> coarse;
};

struct ShrinkSaved : impl::ShrinkSavedBase<ShrinkSaved> {
  using Base::Base;

  void runOnOperation() override {
    Rules rules(disable, remarks);
    forEachBody(getOperation(), [&](Block &block) {
      Shrinker shrinker(block, rules);
      if (rules.enabled("recover-saved"))
        shrinker.recoverSaved();
      if (rules.enabled("save-bf16"))
        shrinker.saveBf16();
      eraseUnused(block);
    });
  }
};

} // namespace
} // namespace nc
