// Lets activations lie in memory as bf16, since a GPU's step waits on memory between its matmuls.
#include "dialect/analysis/Kernels.h"
#include "dialect/ir/Build.h"
#include "dialect/ir/Narrow.h"
#include "passes/Marks.h"
#include "passes/Passes.h"
#include "passes/Rules.h"
#include "passes/graph/Simplify.h"

using namespace mlir;

namespace nc {
#define GEN_PASS_DEF_ROUNDRESULTS
#define GEN_PASS_DEF_SHAREBF16
#include "passes/Passes.h.inc"

namespace {

/// A tensor of up to this size costs no more in f32.
constexpr int64_t Tiny = 256;

/// Whether each element of the op's result comes from single elements of its operands.
bool passesElements(Operation *op) { return isPointwise(op) || movesElements(op); }

bool leavesBlock(Operation *user) {
  return user->hasTrait<OpTrait::IsTerminator>() || isa<StartOp>(user);
}

Value narrowAfter(Operation *maker, Value value) {
  MarkingBuilder builder(maker);
  builder.setInsertionPointAfter(maker);
  return Build(builder, maker->getLoc()).convert(value, builder.getBF16Type());
}

/// Makes all other users of a conversion's input read what it gives.
void readInstead(ConvertOp narrow) {
  MarkingBuilder builder(narrow);
  builder.setInsertionPointAfter(narrow);
  Value wide = Build(builder, narrow.getLoc()).convert(narrow, builder.getF32Type());
  wide.getDefiningOp()->removeDiscardableAttr(attr::Origin);
  narrow.getInput().replaceAllUsesExcept(wide, narrow);
}

struct RoundResults : impl::RoundResultsBase<RoundResults> {
  using Base::Base;

  void runOnOperation() override {
    Rules rules(disable, remarks);
    if (!rules.enabled("round-results"))
      return;
    // The values whose elements end up in a result, as a weight's gradient does.
    llvm::DenseSet<Value> exact;
    forEachBody(getOperation(), [&](Block &block) {
      SmallVector<OpResult> products;
      for (Operation &op : llvm::reverse(block)) {
        if (leavesBlock(&op) || (passesElements(&op) && exact.contains(op.getResult(0))))
          exact.insert_range(op.getOperands());
        // An lse and the gradients of captures are sums, not products.
        llvm::TypeSwitch<Operation *>(&op).Case<MatmulOp, AttentionOp, AttentionGradOp>(
            [&](auto reader) {
              if (reader.getReads() == Precision::BF16)
                llvm::append_range(products,
                                   op.getResults().take_front(isa<AttentionGradOp>(op) ? 3 : 1));
            });
      }
      for (OpResult product : llvm::reverse(products)) {
        if (sizeOf(product) <= Tiny || product.use_empty())
          continue;
        if (exact.contains(product)) {
          rules.declined(product.getOwner(), "round-results", "its elements reach a result");
          continue;
        }
        Value value = isa<MatmulOp>(product.getOwner()) ? afterScales(product) : Value(product);
        readInstead(narrowAfter(value.getDefiningOp(), value).getDefiningOp<ConvertOp>());
        rules.fired(product.getOwner(), "round-results",
                    llvm::formatv("result {0} is kept as bf16", product.getResultNumber()));
      }
    });
    forEachBody(getOperation(), sliceBeforeWidening);
    forEachBody(getOperation(), dropSecondRoundings);
  }

  /// Scales join the matmul's kernel, so it is their result that is stored.
  static Value afterScales(Value value) {
    while (value.hasOneUse()) {
      Operation *user = *value.user_begin();
      if (!isa<MulOp, ReshapeOp>(user) || mainOperandOf(user) != value ||
          user->getBlock() != value.getParentBlock())
        break;
      value = user->getResult(0);
    }
    return value;
  }

  /// A part of a merged product is then a bf16 tensor like any other product.
  static void sliceBeforeWidening(Block &block) {
    for (SliceOp slice : block.getOps<SliceOp>()) {
      Value stored = widenedBy(slice.getInput());
      auto narrow = stored ? stored.getDefiningOp<ConvertOp>() : nullptr;
      if (!narrow || !narrow.getInput().getDefiningOp<MatmulOp>() || isAlias(slice) ||
          !llvm::all_of(slice.getInput().getUsers(), llvm::IsaPred<SliceOp>))
        continue;
      MarkingBuilder builder(slice);
      Build build(builder, slice.getLoc());
      int64_t axis = slice.getAxis();
      Value part = build.slice(stored, axis, slice.getStart(), shapeOf(slice)[axis]);
      slice.replaceAllUsesWith(build.convert(part, builder.getF32Type()));
    }
  }

  static void dropSecondRoundings(Block &block) {
    for (ConvertOp widen : block.getOps<ConvertOp>()) {
      Value stored = widenedBy(widen);
      auto narrow = stored ? stored.getDefiningOp<ConvertOp>() : nullptr;
      Value earlier = narrow ? widenedBy(stripReshapes(narrow.getInput())) : nullptr;
      if (earlier && typeOf(earlier).getElementType() == typeOf(stored).getElementType())
        widen.replaceAllUsesWith(narrow.getInput());
    }
    eraseUnused(block);
  }
};

struct ShareBf16 : impl::ShareBf16Base<ShareBf16> {
  using Base::Base;

  void runOnOperation() override {
    Rules rules(disable, remarks);
    if (!rules.enabled("share-bf16"))
      return;
    for (auto entry : getOperation().getOps<func::FuncOp>()) {
      if (!entry.isPublic())
        continue;
      llvm::DenseSet<Value> weights = findWeights(entry);
      // A slice is passed over, since the tensor that it is part of stays f32.
      entry.walk([&](ConvertOp narrow) {
        Value source = narrow.getInput();
        if (!typeOf(narrow).getElementType().isBF16() || !typeOf(source).getElementType().isF32() ||
            narrow->getPrevNode() != source.getDefiningOp() || !source.getDefiningOp() ||
            source.hasOneUse() || sizeOf(source) <= Tiny || weights.contains(source) ||
            isStoredAnyway(source) || isa<SliceOp>(source.getDefiningOp()))
          return;
        readInstead(narrow);
        rules.fired(source.getDefiningOp(), "share-bf16", "all its users read the bf16 copy");
      });
    }
  }

  /// The parameters, and whatever takes elements from them. An update must not round those.
  static llvm::DenseSet<Value> findWeights(func::FuncOp entry) {
    llvm::DenseSet<Value> weights;
    for (BlockArgument argument : entry.getArguments())
      if (isParameter(argument))
        weights.insert(argument);
    entry.walk<WalkOrder::PreOrder>([&](Operation *op) {
      // A broadcast of a parameter is a gain or a bias, and what it touches is an activation.
      if (passesElements(op) && !isa<BroadcastOp>(op) &&
          llvm::any_of(op->getOperands(), [&](Value operand) { return weights.contains(operand); }))
        weights.insert(op->getResult(0));
    });
    return weights;
  }

  static bool isStoredAnyway(Value value) {
    return llvm::any_of(value.getUsers(), [](Operation *user) {
      return leavesBlock(user) || isa<LoopOp>(user) ||
             (isa<ReshapeOp>(user) && isStoredAnyway(user->getResult(0)));
    });
  }
};

} // namespace
} // namespace nc
