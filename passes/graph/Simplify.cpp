// The walk of nc-simplify: folds each op, merges it with an equal one, and erases what is unused.
#include "passes/graph/Simplify.h"

#include "dialect/Attributes.h"
#include "passes/Passes.h"
#include "passes/graph/Folds.h"

using namespace mlir;

namespace nc {

#define GEN_PASS_DEF_SIMPLIFYPASS
#include "passes/Passes.h.inc"

/// Whether forward and backward ops can share `op` without keeping more memory alive.
static bool isFree(Operation *op) { return isView(op) || isa<ConstantOp, IotaOp, TableOp>(op); }

static bool isBackward(Operation *op) { return op->getDiscardableAttr(attr::Backward) != nullptr; }

namespace {

struct EqualOps : llvm::DenseMapInfo<Operation *> {
  static unsigned getHashValue(Operation *op) {
    // A sum, so that the order of the operands does not count.
    size_t operands = 0;
    for (Value operand : op->getOperands())
      operands += hash_value(operand);
    return llvm::hash_combine(op->getName(), op->hashProperties(), op->getResult(0).getType(),
                              operands);
  }

  static bool isEqual(Operation *a, Operation *b) {
    if (a == b)
      return true;
    auto isKey = [](Operation *op) { return op == getEmptyKey() || op == getTombstoneKey(); };
    return !isKey(a) && !isKey(b) && sameComputation(a, b) &&
           (isFree(a) || isBackward(a) == isBackward(b));
  }
};

} // namespace

/// Replaces `op` if it folds. What the fold builds inherits the op's marks.
static bool tryFold(OpBuilder &builder, Operation *op) {
  Operation *previous = op->getPrevNode();
  builder.setInsertionPoint(op);
  Build build(builder, op->getLoc());
  Value folded = fold(build, op);
  if (!folded)
    return false;
  for (Operation *made = op->getPrevNode(); made != previous; made = made->getPrevNode())
    if (made->getRawDictionaryAttrs().empty())
      made->setDiscardableAttrs(op->getRawDictionaryAttrs());
  op->getResult(0).replaceAllUsesWith(folded);
  op->erase();
  return true;
}

static void foldAndMerge(Block &block) {
  if (block.empty())
    return;
  OpBuilder builder(block.front().getContext());
  DenseSet<Operation *, EqualOps> seen;
  // The walk goes on from the last op that stayed, so it also visits what a fold has built.
  Operation *kept = nullptr;
  while (Operation *op = kept ? kept->getNextNode() : &block.front()) {
    for (Region &region : op->getRegions())
      for (Block &inner : region)
        foldAndMerge(inner);
    if (op->getNumResults() == 0) {
      kept = op;
      continue;
    }
    if (tryFold(builder, op))
      continue;
    auto [equal, isNew] = seen.insert(op);
    if (isNew) {
      kept = op;
      continue;
    }
    if (isBackward(*equal) && !isBackward(op))
      (*equal)->removeDiscardableAttr(attr::Backward);
    op->replaceAllUsesWith(*equal);
    op->erase();
  }
}

void eraseUnused(Block &block) {
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(block))) {
    if (op.getNumResults() != 0 && op.use_empty() && !isa<WaitOp>(op)) {
      op.erase();
      continue;
    }
    for (Region &region : op.getRegions())
      for (Block &inner : region)
        eraseUnused(inner);
  }
}

void simplify(Block &block) {
  // Unused ops go first, as some folds count uses.
  eraseUnused(block);
  foldAndMerge(block);
  eraseUnused(block);
}

namespace {

struct SimplifyPass : impl::SimplifyPassBase<SimplifyPass> {
  void runOnOperation() override {
    for (auto function : getOperation().getOps<func::FuncOp>())
      for (Block &block : function.getBody())
        simplify(block);
  }
};

} // namespace
} // namespace nc
