#include "passes/Marks.h"
#include "passes/Passes.h"
#include "passes/Rules.h"
#include "passes/Simplify.h"

using namespace mlir;

namespace nc {
#define GEN_PASS_DEF_RECOMPUTE
#include "passes/Passes.h.inc"

namespace {

constexpr unsigned MostOps = 4;
/// A smaller value costs less to keep than another loop does.
constexpr int64_t LeastElements = 1024;

bool isCheap(Operation *op) {
  return isa<AddOp, SubOp, MulOp, MaxOp, MinOp, NegOp, AbsOp, CompareOp, SelectOp, ConvertOp,
             ReshapeOp>(op);
}

class Recomputer {
public:
  Recomputer(Block &block, const Rules &rules) : block(block), rules(rules) {}

  void run() {
    SmallVector<Operation *> forward;
    for (Operation &op : llvm::make_early_inc_range(block.without_terminator())) {
      if (isBackward(&op))
        ownViews(&op);
      else if (op.getNumResults() == 1)
        forward.push_back(&op);
    }
    for (Operation &op : block)
      position.try_emplace(&op, position.size());
    for (Operation *op : llvm::reverse(forward))
      if (isCheap(op) && !isa<ReshapeOp>(op) && sizeOf(op->getResult(0)) >= LeastElements)
        recompute(op);
    eraseUnused(block);
  }

private:
  /// Gives a backward op its own copies of the forward views that it reads, so that what is saved
  /// is just what has a backward user.
  static void ownViews(Operation *user) {
    for (OpOperand &use : user->getOpOperands()) {
      Operation *view = use.get().getDefiningOp();
      if (!isa_and_nonnull<ReshapeOp, TransposeOp>(view) || isBackward(view) ||
          isa<BlockArgument>(view->getOperand(0)))
        continue;
      Operation *copy = MarkingBuilder(user).clone(*view);
      use.set(copy->getResult(0));
      ownViews(copy);
    }
  }

  static bool isSaved(Value value) { return llvm::any_of(value.getUsers(), isBackward); }

  /// Whether reading `value` again costs little memory: a constant, or a broadcast of much less.
  static bool isSlight(Value value) {
    auto broadcast = value.getDefiningOp<BroadcastOp>();
    return splatValue(value) || (broadcast && 8 * sizeOf(broadcast.getInput()) <= sizeOf(value));
  }

  /// Collects the ops between `op` and the one saved tensor that it can be built from. That is the
  /// earliest such tensor, so that `h * relu(h)` comes from `h` even if `relu(h)` is saved too.
  static bool collect(Operation *op, llvm::SetVector<Operation *> &chain, Value &source,
                      unsigned depth) {
    if (!op || !isCheap(op) || depth == MostOps)
      return false;
    for (Value operand : op->getOperands()) {
      if (isSlight(operand) || operand == source)
        continue;
      llvm::SetVector<Operation *> longer = chain;
      Value earlier = source;
      if (collect(operand.getDefiningOp(), longer, earlier, depth + 1)) {
        chain = std::move(longer);
        source = earlier;
      } else if (!source && isSaved(operand)) {
        source = operand;
      } else {
        return false;
      }
    }
    chain.insert(op);
    return chain.size() <= MostOps;
  }

  void recompute(Operation *op) {
    Value value = op->getResult(0);
    Operation *first = nullptr;
    for (Operation *user : value.getUsers())
      if (isBackward(user) && user->getBlock() == &block && (!first || comesBefore(user, first)))
        first = user;
    if (!first)
      return;
    llvm::SetVector<Operation *> chain;
    Value source;
    if (!collect(op, chain, source, 0))
      return;
    MarkingBuilder builder(first);
    IRMapping copies;
    for (Operation *link : chain)
      position[builder.clone(*link, copies)] = position.lookup(first);
    value.replaceUsesWithIf(copies.lookup(value),
                            [](OpOperand &use) { return isBackward(use.getOwner()); });
    rules.fired(op, "recompute", "built again for the backward pass instead of saved");
  }

  /// Copies share the position of the op that they were put before, and stand close together.
  bool comesBefore(Operation *a, Operation *b) const {
    if (position.lookup(a) != position.lookup(b))
      return position.lookup(a) < position.lookup(b);
    for (Operation *op = a; op && position.lookup(op) == position.lookup(a); op = op->getNextNode())
      if (op == b)
        return true;
    return false;
  }

  Block &block;
  const Rules &rules;
  llvm::DenseMap<Operation *, size_t> position;
};

struct Recompute : impl::RecomputeBase<Recompute> {
  using Base::Base;

  void runOnOperation() override {
    Rules rules(disable, remarks);
    if (rules.enabled("recompute"))
      forEachBody(getOperation(), [&](Block &block) { Recomputer(block, rules).run(); });
  }
};

} // namespace
} // namespace nc
