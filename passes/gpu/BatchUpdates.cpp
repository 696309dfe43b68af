// Orders the optimizer's launches by their distance from the end of the step. The updates of equal
// parameters end alike, so their launches of one kernel come to stand together.
#include "dialect/analysis/Kernels.h"
#include "dialect/ir/Narrow.h"
#include "passes/Marks.h"
#include "passes/Passes.h"
#include "passes/Rules.h"

using namespace mlir;

namespace nc {
#define GEN_PASS_DEF_BATCHUPDATES
#include "passes/Passes.h.inc"

namespace {

bool makesGradients(Operation *op) {
  return isa<LoopOp>(op) || (isa<LaunchOp>(op) && isBackward(op));
}

/// The ops that follow from gradients and lead to none, each with the most launches after it.
llvm::DenseMap<Operation *, int64_t> findUpdates(Block &block) {
  auto usersOf = [&](Operation &op) {
    return llvm::map_range(op.getUsers(),
                           [&](Operation *user) { return block.findAncestorOpInBlock(*user); });
  };
  llvm::DenseSet<Operation *> following;
  for (Operation &op : block)
    if (makesGradients(&op) || following.contains(&op))
      following.insert_range(usersOf(op));
  llvm::DenseMap<Operation *, int64_t> heights{{block.getTerminator(), 0}};
  for (Operation &op : llvm::reverse(block.without_terminator())) {
    if (makesGradients(&op) || !following.contains(&op) ||
        !llvm::all_of(usersOf(op), [&](Operation *user) { return heights.contains(user); }))
      continue;
    int64_t height = 0;
    for (Operation *user : usersOf(op))
      height = std::max(height, heights[user] + (isa<LaunchOp>(user) ? 1 : 0));
    heights[&op] = height;
  }
  heights.erase(block.getTerminator());
  return heights;
}

struct BatchUpdates : impl::BatchUpdatesBase<BatchUpdates> {
  using Base::Base;

  void runOnOperation() override {
    Rules rules(disable, remarks);
    if (!rules.enabled("batch-updates"))
      return;
    for (auto entry : getOperation().getOps<func::FuncOp>()) {
      if (!entry.isPublic())
        continue;
      if (llvm::any_of(replacedBy(entry), [](auto argument) { return argument.has_value(); }))
        order(entry, rules);
      prepareWeightsFirst(entry);
    }
  }

  /// Puts the launches that only round or quantize parameters at the start, where equal ones share
  /// a grid. With gradients that costs no memory, since their results last until the backward pass.
  static void prepareWeightsFirst(func::FuncOp entry) {
    Block &block = entry.front();
    auto end = llvm::find_if(block, [](Operation &op) { return makesGradients(&op); });
    if (end == block.end())
      return;
    auto count = static_cast<int64_t>(block.getOperations().size());
    int64_t start = -count * (count + 1);
    llvm::DenseMap<Value, int64_t> positionOf;
    for (BlockArgument argument : block.getArguments())
      if (isParameter(argument))
        positionOf[argument] = start;
    llvm::DenseMap<Attribute, int64_t> kernels;
    llvm::DenseMap<Operation *, int64_t> position;
    llvm::DenseSet<int64_t> batches;
    for (Operation &op : llvm::make_range(block.begin(), end)) {
      auto launch = dyn_cast<LaunchOp>(op);
      if ((!launch && !isAlias(&op)) || op.getNumOperands() == 0 ||
          !llvm::all_of(op.getOperands(), [&](Value value) { return positionOf.contains(value); }))
        continue;
      int64_t own = start;
      for (Value operand : op.getOperands())
        own = std::max(own, positionOf[operand]);
      if (launch) {
        if (llvm::any_of(op.getResults(), [](Value result) {
              return sizeOf(result) > 1 && !isNarrow(typeOf(result).getElementType());
            }))
          continue;
        int64_t kernel = kernels.try_emplace(launch.getKernelAttr(), kernels.size()).first->second;
        own = start + ((own - start) / count + 1) * count + kernel;
        if (!batches.insert(own).second)
          launch->setDiscardableAttr(Alongside, UnitAttr::get(entry.getContext()));
      }
      position[&op] = own;
      for (Value result : op.getResults())
        positionOf[result] = own;
    }
    reorder(block, position);
  }

  static void order(func::FuncOp entry, const Rules &rules) {
    Block &block = entry.front();
    llvm::DenseMap<Operation *, int64_t> heights = findUpdates(block);
    auto count = static_cast<int64_t>(block.getOperations().size());
    llvm::DenseMap<Attribute, int64_t> kernels;
    llvm::DenseMap<Operation *, int64_t> position;
    llvm::DenseSet<int64_t> batches;
    int64_t launches = 0;
    // Nothing passes an exchange: all ranks must keep their order, and they overlap what is
    // between.
    int64_t stretch = 0;
    for (Operation &op : block) {
      auto launch = dyn_cast<LaunchOp>(op);
      if (isa<StartOp, WaitOp>(op))
        stretch += (count + 1) * count;
      if (isa<StartOp, WaitOp>(op) || !heights.contains(&op)) {
        position[&op] = stretch;
      } else if (launch) {
        int64_t kernel = kernels.try_emplace(launch.getKernelAttr(), kernels.size()).first->second;
        position[launch] = stretch + (count - heights[launch]) * count + kernel;
        if (!batches.insert(position[launch]).second)
          launch->setDiscardableAttr(Alongside, UnitAttr::get(entry.getContext()));
        ++launches;
      } else {
        // A view stays behind the launch that it looks at.
        int64_t own = position.lookup(op.getOperand(0).getDefiningOp());
        position[&op] = own;
      }
    }
    position[block.getTerminator()] = INT64_MAX;
    reorder(block, position);
    if (std::cmp_less(batches.size(), launches))
      rules.fired(entry, "batch-updates",
                  llvm::formatv("{0} launches in {1} batches", launches, batches.size()));
  }
};

} // namespace
} // namespace nc
