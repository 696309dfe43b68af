// nc-store-bf16: rounds what bf16 products read once, where it is made.
#include "dialect/analysis/Kernels.h"
#include "dialect/ir/Build.h"
#include "dialect/ir/Narrow.h"
#include "passes/Marks.h"
#include "passes/Passes.h"
#include "passes/Rules.h"
#include "passes/graph/Simplify.h"

using namespace mlir;

namespace nc {
#define GEN_PASS_DEF_STOREBF16
#include "passes/Passes.h.inc"

namespace {

/// Whether bf16 matmuls are all that read `value`. A symmetric one packs it only once anyway.
bool isOnlyMultiplied(Value value) {
  return llvm::all_of(value.getUsers(), [](Operation *user) {
    auto matmul = dyn_cast<MatmulOp>(user);
    return matmul ? matmul.getReads() == Precision::BF16 && !isSymmetric(matmul)
                  : isView(user) && isOnlyMultiplied(user->getResult(0));
  });
}

/// Whether a bf16 copy of the operand would take the place of an f32 tensor, in the same kernel.
bool replacesTensor(OpOperand &use) {
  Value source = stripViews(use.get());
  return isPointwise(source.getDefiningOp()) && isOnlyMultiplied(source);
}

/// Rounds each tensor of one entry at most once.
class Rounder {
public:
  /// With `evenSmallParts`, a small slice of a tensor that is not yet rounded is rounded alone.
  /// Otherwise such a use is left as it is. Returns whether the use now reads bf16.
  bool round(OpOperand &use, bool evenSmallParts) {
    SmallVector<Operation *> views;
    Value source = use.get();
    while (isView(source.getDefiningOp()))
      source = views.emplace_back(source.getDefiningOp())->getOperand(0);
    if (splatValue(source) || isa_and_nonnull<IotaOp>(source.getDefiningOp()))
      return false;
    if (widenedBy(source))
      return false;
    auto isSmall = [&](Operation *view) {
      return 2 * sizeOf(view->getResult(0)) <= sizeOf(source);
    };
    if (auto small = llvm::find_if(llvm::reverse(views), isSmall);
        small != views.rend() && !rounded.contains(source)) {
      if (!evenSmallParts)
        return false;
      source = (*small)->getResult(0);
      views.erase(std::prev(small.base()), views.end());
    }

    MarkingBuilder builder(use.getOwner());
    Value value = Build(builder, use.getOwner()->getLoc())
                      .convert(narrow(source, use.getOwner()), builder.getF32Type());
    for (Operation *view : llvm::reverse(views)) {
      Operation *copy = builder.clone(*view);
      copy->setOperand(0, value);
      value = copy->getResult(0);
    }
    use.set(value);
    return true;
  }

private:
  /// Straight after the op that makes the tensor, so that the two fuse. An argument waits for its
  /// first user, but stays outside that user's loops.
  Value narrow(Value source, Operation *user) {
    Operation *step = source.getParentBlock()->findAncestorOpInBlock(*user);
    Value &result = rounded[source];
    if (result) {
      if (step->isBeforeInBlock(result.getDefiningOp()))
        result.getDefiningOp()->moveBefore(step);
      return result;
    }
    Operation *maker = source.getDefiningOp();
    MarkingBuilder builder(maker ? maker : step);
    if (maker)
      builder.setInsertionPointAfter(maker);
    return result = Build(builder, (maker ? maker : user)->getLoc())
                        .convert(source, builder.getBF16Type());
  }

  llvm::DenseMap<Value, Value> rounded;
};

struct StoreBf16 : impl::StoreBf16Base<StoreBf16> {
  using Base::Base;

  void runOnOperation() override {
    Rules rules(disable, remarks);
    if (!rules.enabled("store-bf16"))
      return;
    SmallVector<OpOperand *> uses;
    forEachBody(getOperation(), [&](Block &block) {
      for (Operation &op : block)
        llvm::TypeSwitch<Operation *>(&op).Case<MatmulOp, AttentionOp, AttentionGradOp>(
            [&](auto reader) {
              if (reader.getReads() != Precision::BF16 || !isPlain(&op))
                return;
              for (OpOperand &use : op.getOpOperands().take_front(isa<MatmulOp>(op) ? 2 : 3))
                uses.push_back(&use);
              if (auto gradient = dyn_cast<AttentionGradOp>(op))
                uses.push_back(&gradient.getDoutMutable());
            });
    });
    if (onlyReplacing)
      llvm::erase_if(uses, [](OpOperand *use) { return !replacesTensor(*use); });
    Rounder rounder;
    for (bool evenSmallParts : {false, true})
      for (OpOperand *use : uses)
        if (rounder.round(*use, evenSmallParts))
          rules.fired(use->getOwner(), "store-bf16",
                      llvm::formatv("operand {0} is kept as bf16", use->getOperandNumber()));
    forEachBody(getOperation(), eraseUnused);
  }

  /// Attention rounds q and k only after their norm and RoPE.
  static bool isPlain(Operation *op) {
    return llvm::TypeSwitch<Operation *, bool>(op)
        .Case<AttentionOp, AttentionGradOp>(
            [](auto attention) { return !attention.getNorm() && attention.getTables().empty(); })
        .Default(true);
  }
};

} // namespace
} // namespace nc
