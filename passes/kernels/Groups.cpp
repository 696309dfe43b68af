// Walks a block from its last op to its first, notes how each value is read, and lets the fusion
// rules place each op. An op only ever moves down to its first user, so no cycle can form.
#include "passes/kernels/Groups.h"

#include "dialect/analysis/Kernels.h"
#include "dialect/ir/Narrow.h"
#include "passes/kernels/FusionRules.h"

using namespace mlir;

namespace nc::fusion {

void Readers::addPosition(size_t position) {
  if (positions.size() <= MostPositions && !llvm::is_contained(positions, position))
    positions.push_back(position);
}

void Readers::add(const Readers &other) {
  if (!other.step)
    return;
  bool memory = inMemory || other.inMemory;
  unsigned longest = std::max(views, other.views);
  if (!step || *other.step > *step) {
    bool more = step.has_value();
    *this = other;
    later |= more;
  } else if (*other.step < *step) {
    later = true;
  } else {
    access = std::max(access, other.access);
    loops |= other.loops;
    byAnchor |= other.byAnchor;
    later |= other.later;
    paths = std::min(paths + other.paths, MostPaths);
    for (size_t position : other.positions)
      addPosition(position);
  }
  views = longest;
  inMemory = memory;
}

namespace {

/// The attention whose result `op` rounds to bf16 at once, and for all users, or null.
Operation *attentionRoundedBy(Operation *op) {
  if (!isa<ConvertOp>(op) || !typeOf(op->getResult(0)).getElementType().isBF16() ||
      !op->getOperand(0).hasOneUse())
    return nullptr;
  Operation *before = op;
  while (isa_and_nonnull<ConvertOp>(before) &&
         (before == op || isFree(before) ||
          before->getOperand(0).getDefiningOp() == op->getOperand(0).getDefiningOp()))
    before = before->getPrevNode();
  bool isHeads = rankOf(op->getResult(0)) == 4;
  return isHeads && before == op->getOperand(0).getDefiningOp() &&
                 isa_and_nonnull<AttentionOp, AttentionGradOp>(before)
             ? before
             : nullptr;
}

class Grouper : State {
public:
  Grouper(Block &block, const Rules &rules, FusionOptions options)
      : State(options), block(block), rules(rules) {}

  std::vector<Group> run() {
    readFromMemory(block.getTerminator(), 0);
    for (Operation &op : llvm::reverse(block.without_terminator()))
      visit(&op);
    std::vector<Group> groups;
    for (Group &group : llvm::reverse(kernels)) {
      std::ranges::reverse(group.ops);
      groups.push_back(std::move(group));
    }
    return groups;
  }

private:
  /// What `user`, once placed, means for whatever computes its operands.
  void read(Operation *user, const Readers &through) {
    for (OpOperand &use : user->getOpOperands()) {
      Operation *source = use.get().getDefiningOp();
      if (!source || source->getBlock() != &block)
        continue;
      Readers own = through;
      own.access = std::max(own.access, accessOf(user, use.getOperandNumber()));
      for (size_t &position : own.positions)
        position = positionRead(user, use.getOperandNumber(), position, own.access);
      readers[source].add(own);
    }
  }

  void readFromMemory(Operation *user, unsigned step) {
    user->walk([&](Operation *nested) { read(nested, {.step = step, .inMemory = true}); });
  }

  void visit(Operation *op) {
    Readers found = readers.lookup(op);
    if (isa<StartOp, WaitOp>(op))
      return readFromMemory(op, ++steps);
    if (!found.step)
      return;
    // Each kernel gets a copy of the views that it reads through, so long chains are cut.
    found.inMemory |= (found.views >= MostViewsInARow || found.positions.size() > MostPositions) &&
                      isInjective(op) && !isa<ReshapeOp, ConcatOp>(op);
    if (isFree(op) && !found.inMemory) {
      ++found.views;
      read(op, found);
    } else if (Operation *attention = options.gpu ? attentionRoundedBy(op) : nullptr) {
      roundings[attention].push_back(op);
      readers[attention].add(found);
    } else if (isa<LoopOp, LaunchOp>(op)) {
      anchors += FarthestMove;
      readFromMemory(op, ++steps);
    } else if (isa<ReshapeOp, TableOp>(op) || isAddress(op) ||
               (isa<ConstantOp>(op) && (!isFree(op) || workOf(op) <= Tiny))) {
      read(op, found);
      if (Operation *source = op->getNumOperands() ? op->getOperand(0).getDefiningOp() : nullptr)
        readers[source].inMemory = true;
    } else {
      place(op, found);
    }
  }

  void place(Operation *op, Readers found) {
    bool stored = found.later || found.inMemory;
    auto [target, role] = chooseKernel({op, found, stored, *this}, rules);
    if (role == Role::Output) {
      found = {.loops = 1, .paths = 1};
      stored = true;
    }
    if (!target) {
      target = &kernels.emplace_back();
      target->step = ++steps;
      target->anchorsAfter = anchors;
      target->work = workOf(op);
    }
    target->ops.append(roundings.lookup(op));
    join(op, *target, stored);
    found.step = target->step;
    found.kernel = target;
    found.byAnchor = role == Role::Prologue || isAnchor(op);
    found.later = found.inMemory = false;
    found.loops |= stored ? 1 : 0;
    found.paths = std::max(found.paths, 1U);
    found.views = 0;
    if (stored)
      found.addPosition(0);
    if (isa<ReduceOp>(op) && !isLargestMagnitude(op))
      found.loops = 1U << std::min(target->reductions, 31U);
    if (found.access <= Access::InRow)
      found.paths = 1;
    read(op, found);
  }

  void join(Operation *op, Kernel &target, bool stored) {
    target.ops.push_back(op);
    if (isAnchor(op)) {
      target.anchor = op;
      ++anchors;
    }
    if (isLargestMagnitude(op)) {
      target.closed = !options.gpu;
      target.elementwise = options.gpu;
      return;
    }
    if (stored)
      target.largestStored = std::max(target.largestStored, sizeOf(op->getResult(0)));
    target.reductions += isa<ReduceOp>(op) ? 1 : 0;
    target.concatParts += isa<ConcatOp>(op) ? op->getNumOperands() : 0;
    if (auto sum = dyn_cast<PartialSumOp>(op))
      target.sum = sum;
    if (isa<ReduceOp, PartialSumOp>(op) || (stored && workOf(op) != target.work))
      target.elementwise = false;
    target.work = std::max(target.work, workOf(op));
    for (Value operand : op->getOperands())
      if (sizeOf(operand) == workOf(op) && !splatValue(operand))
        target.reads.insert(stripReshapes(operand));
  }

  Block &block;
  const Rules &rules;
  /// For an attention, the conversions that its kernel does as it stores.
  llvm::DenseMap<Operation *, SmallVector<Operation *, 3>> roundings;
};

} // namespace
} // namespace nc::fusion

std::vector<nc::Group> nc::groupOps(Block &block, const Rules &rules, FusionOptions options) {
  return fusion::Grouper(block, rules, options).run();
}
