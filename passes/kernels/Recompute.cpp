#include "dialect/analysis/Kernels.h"
#include "passes/Marks.h"
#include "passes/Passes.h"
#include "passes/Rules.h"
#include "passes/graph/Simplify.h"
#include "passes/kernels/ComparedWithMax.h"

using namespace mlir;

namespace nc {
#define GEN_PASS_DEF_RECOMPUTE
#include "passes/Passes.h.inc"

namespace {

constexpr unsigned MostOps = 4;
/// A smaller value costs less to keep than another loop does.
constexpr int64_t LeastElements = 1024;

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
      if (!isPermutation(view) || isBackward(view) || isa<BlockArgument>(view->getOperand(0)))
        continue;
      Operation *copy = MarkingBuilder(user).clone(*view);
      use.set(copy->getResult(0));
      ownViews(copy);
    }
  }

  static bool isSaved(Value value) { return llvm::any_of(value.getUsers(), isBackward); }

  /// A copy of such an op may round differently, as part of an FMA. A large maximum would then not
  /// cancel its own element, and exp() of the rest could overflow.
  static bool feedsMaximum(Operation *op) {
    return llvm::any_of(op->getUsers(), [](Operation *user) {
      if (isPermutation(user))
        return feedsMaximum(user);
      auto reduce = dyn_cast<ReduceOp>(user);
      return reduce && reduce.getKind() == Reduction::Max;
    });
  }

  /// Collects the ops between `op` and the one saved tensor that it can be built from. That is the
  /// earliest such tensor, so that `h * relu(h)` comes from `h` even if `relu(h)` is saved too.
  static bool collect(Operation *op, llvm::SetVector<Operation *> &chain, Value &source,
                      unsigned depth) {
    if (!op || !isCheap(op) || depth == MostOps || feedsMaximum(op))
      return false;
    for (Value operand : op->getOperands()) {
      if (isCheapToRead(operand) || operand == source)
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

  /// Each pointwise user gets a copy of its own, which fuses with it. The others share one.
  void recompute(Operation *op) {
    Value value = op->getResult(0);
    llvm::SmallSetVector<Operation *, 4> users;
    for (Operation *user : value.getUsers())
      if (isBackward(user) && user->getBlock() == &block)
        users.insert(user);
    llvm::SetVector<Operation *> chain;
    Value source;
    if (users.empty() || isComparedWithMax(value) || !collect(op, chain, source, 0))
      return;
    auto copyBefore = [&](Operation *user) {
      MarkingBuilder builder(user);
      IRMapping copies;
      for (Operation *link : chain)
        position[builder.clone(*link, copies)] = position.lookup(user);
      return copies.lookup(value);
    };
    Operation *first = nullptr;
    for (Operation *user : users) {
      if (user->hasTrait<Pointwise>() && users.size() <= MostOps)
        user->replaceUsesOfWith(value, copyBefore(user));
      else if (!first || comesBefore(user, first))
        first = user;
    }
    if (first)
      value.replaceUsesWithIf(copyBefore(first),
                              [&](OpOperand &use) { return users.contains(use.getOwner()); });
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
