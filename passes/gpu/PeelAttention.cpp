// nc-peel-attention: puts attention's operands in memory, as a GPU reads them.
#include "dialect/ir/Decompose.h"
#include "passes/Marks.h"
#include "passes/Passes.h"
#include "passes/Rules.h"
#include "passes/graph/Simplify.h"

using namespace mlir;

namespace nc {
#define GEN_PASS_DEF_PEELATTENTION
#include "passes/Passes.h.inc"

namespace {

struct PeelAttention : impl::PeelAttentionBase<PeelAttention> {
  using Base::Base;

  void runOnOperation() override {
    Rules rules(disable, remarks);
    forEachBody(getOperation(), [&](Block &block) {
      auto ops = llvm::filter_to_vector(llvm::make_pointer_range(block),
                                        llvm::IsaPred<AttentionOp, AttentionGradOp>);
      // Pairs are found first, while both ops still have their norm and RoPE.
      llvm::DenseMap<Operation *, Operation *> forwardOf;
      for (auto gradient : block.getOps<AttentionGradOp>())
        if (auto forward = gradient.getOut().getDefiningOp<AttentionOp>();
            forward && prepareAlike(forward, gradient))
          forwardOf[gradient] = forward;
      llvm::DenseMap<Operation *, Operation *> peeled;
      for (Operation *op : ops) {
        Operation *plain = peeled[op] = peel(op, rules);
        if (Operation *forward = peeled.lookup(forwardOf.lookup(op)); forward && plain)
          plain->setOperands(0, 2, forward->getOperands().take_front(2));
      }
      if (!ops.empty())
        simplify(block);
    });
  }

  static bool prepareAlike(AttentionOp a, AttentionGradOp b) {
    return a.getQ() == b.getQ() && a.getK() == b.getK() &&
           llvm::equal(a.getTables(), b.getTables()) && a.getNorm() == b.getNorm() &&
           a.getEpsAttr() == b.getEpsAttr() && a.getRopeFirst() == b.getRopeFirst();
  }

  /// Returns the op that is left, or null if it became primitives. The old one is left unused.
  Operation *peel(Operation *op, const Rules &rules) const {
    int64_t width = std::max(shapeOf(op->getOperand(0))[3], shapeOf(op->getOperand(2))[3]);
    MarkingBuilder builder(op, width > widestHead ? "attention" : "norm_rope");
    Build build(builder, op->getLoc());
    if (width > widestHead) {
      rules.declined(op, "flash-attention",
                     llvm::formatv("a head of {0} is wider than the {1} that fit this GPU's tiles",
                                   width, static_cast<int64_t>(widestHead)));
      op->replaceAllUsesWith(decompose(build, op));
      return nullptr;
    }
    SmallVector<Value> results = peelNormAndRope(build, op);
    op->replaceAllUsesWith(results);
    Operation *plain = results.back().getDefiningOp();
    plain->removeDiscardableAttr(attr::Origin);
    return plain;
  }
};

} // namespace
} // namespace nc
