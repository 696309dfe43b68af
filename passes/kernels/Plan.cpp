// Orders in-place updates and lays values out in frames.
#include "dialect/analysis/Kernels.h"
#include "dialect/ir/Collectives.h"
#include "passes/Marks.h"
#include "passes/Passes.h"
#include "passes/Rules.h"

#include <deque>

using namespace mlir;

namespace nc {
#define GEN_PASS_DEF_PLAN
#include "passes/Passes.h.inc"

namespace {

/// Hands out ranges of a frame; the best fit among the holes, or else the end.
class Frame {
public:
  int64_t allocate(int64_t bytes) {
    auto fit = bySize.lower_bound({bytes, 0});
    if (fit != bySize.end()) {
      auto [size, offset] = *fit;
      removeHole(offset);
      if (size > bytes)
        addHole(offset + bytes, size - bytes);
      return offset;
    }
    int64_t offset = end;
    if (!holes.empty() && holes.rbegin()->first + holes.rbegin()->second == end) {
      offset = holes.rbegin()->first;
      removeHole(offset);
    }
    end = offset + bytes;
    return offset;
  }

  void release(int64_t offset, int64_t bytes) {
    if (holes.contains(offset + bytes))
      bytes += removeHole(offset + bytes);
    if (auto after = holes.lower_bound(offset); after != holes.begin()) {
      auto [previous, size] = *std::prev(after);
      if (previous + size == offset) {
        bytes += removeHole(previous);
        offset = previous;
      }
    }
    addHole(offset, bytes);
  }

  int64_t size() const { return end; }

private:
  void addHole(int64_t offset, int64_t bytes) {
    holes[offset] = bytes;
    bySize.insert({bytes, offset});
  }
  int64_t removeHole(int64_t offset) {
    int64_t bytes = holes.extract(offset).mapped();
    bySize.erase({bytes, offset});
    return bytes;
  }

  std::map<int64_t, int64_t> holes;
  std::set<std::pair<int64_t, int64_t>> bySize;
  int64_t end = 0;
};

class Planner {
public:
  Planner(ModuleOp module, const Rules &rules, int64_t alignment, int64_t reuseDelay)
      : module(module), symbols(module), rules(rules), alignment(alignment),
        reuseDelay(reuseDelay) {}

  void plan(Block &block) {
    SmallVector<Value> replaced = replacedArguments(block);
    separateResults(block, replaced);
    number(block);
    for (auto [result, old] : llvm::zip(block.getTerminator()->getOpOperands(), replaced))
      if (old)
        delay(result, old);
    // Copies are judged only now, since a delayed launch also reads later.
    SmallVector<OpOperand *> lateCopies;
    for (auto [result, old] : llvm::zip(block.getTerminator()->getOpOperands(), replaced))
      if (old && !canReplace(storageOf(result.get()).first, old))
        lateCopies.push_back(&result);
    for (OpOperand *result : lateCopies) {
      rules.declined(storageOf(result->get()).first.getDefiningOp(), "in-place",
                     "the old value is still needed, so the new one is copied over it at the end");
      copy(*result);
    }
    reorder(block, position);
    number(block);
    allocate(block);
  }

private:
  /// For each result of the block, the argument whose memory it takes over, if any.
  static SmallVector<Value> replacedArguments(Block &block) {
    SmallVector<Value> replaced(block.getTerminator()->getNumOperands());
    if (auto loop = dyn_cast<LoopOp>(block.getParentOp())) {
      llvm::copy(block.getArguments().take_back(loop.getSums()), replaced.begin());
      return replaced;
    }
    auto entry = cast<func::FuncOp>(block.getParentOp());
    for (auto [result, argument] : llvm::enumerate(replacedBy(entry)))
      if (argument)
        replaced[result] = block.getArgument(*argument);
    return replaced;
  }

  /// Each result needs memory of its own, which a step of this block writes.
  void separateResults(Block &block, MutableArrayRef<Value> replaced) {
    llvm::DenseSet<Value> taken;
    for (auto [result, old] : llvm::zip(block.getTerminator()->getOpOperands(), replaced)) {
      Value storage = storageOf(result.get()).first;
      bool whole = bytesOf(storage) == bytesOf(result.get());
      if (whole && storage == old)
        old = nullptr;
      else if (!whole || storage.getParentBlock() != &block ||
               !isa_and_nonnull<LaunchOp, LoopOp, WaitOp>(storage.getDefiningOp()) ||
               !taken.insert(storage).second)
        copy(result);
    }
  }

  void copy(OpOperand &result) {
    Value value = result.get();
    OpBuilder builder(result.getOwner());
    func::FuncOp &kernel = copiers[value.getType()];
    if (!kernel) {
      kernel = func::FuncOp::create(value.getLoc(), "copy",
                                    builder.getFunctionType(value.getType(), value.getType()));
      kernel.setPrivate();
      kernel->setAttr(attr::Kernel, builder.getUnitAttr());
      OpBuilder inside = OpBuilder::atBlockBegin(kernel.addEntryBlock());
      func::ReturnOp::create(inside, value.getLoc(), kernel.getArguments());
      symbols.insert(kernel, module.getBody()->end());
    }
    auto launch = LaunchOp::create(builder, value.getLoc(), value.getType(),
                                   FlatSymbolRefAttr::get(kernel), value);
    position[launch] = position.lookup(result.getOwner()) - 1;
    result.set(launch.getResult(0));
  }

  /// Positions leave room for a launch to move between two others.
  void number(Block &block) {
    position.clear();
    for (Operation &op : block)
      position.try_emplace(&op, static_cast<int64_t>(position.size()) << 24);
  }

  /// Visits the uses of a value's memory by launches, loops and terminators, and the step of the
  /// value's own block in which each happens. An exchange reads until its wait.
  static void forReads(Value value, Block &block,
                       llvm::function_ref<void(OpOperand &, Operation *)> visit) {
    for (OpOperand &use : value.getUses()) {
      if (isAlias(use.getOwner()))
        forReads(use.getOwner()->getResult(0), block, visit);
      else if (auto start = dyn_cast<StartOp>(use.getOwner()))
        visit(use, waitOf(start));
      else
        visit(use, block.findAncestorOpInBlock(*use.getOwner()));
    }
  }

  Operation *lastReader(Value value, Operation *except = nullptr) {
    Operation *last = nullptr;
    forReads(value, *value.getParentBlock(), [&](OpOperand &, Operation *step) {
      if (step != except && (!last || position[step] > position[last]))
        last = step;
    });
    return last;
  }

  /// Moves the launch that computes a new value after the last read of the old one, unless
  /// something before that needs its results.
  void delay(OpOperand &result, Value old) {
    Operation *writer = storageOf(result.get()).first.getDefiningOp();
    Operation *last = lastReader(old, writer);
    if (!last || isa<WaitOp>(writer) || position[last] < position[writer] ||
        last == result.getOwner())
      return;
    int64_t goal = position[last] + 1;
    SmallVector<Operation *> moving{writer};
    for (size_t next = 0; next < moving.size(); ++next)
      for (Operation *user : moving[next]->getUsers()) {
        Operation *step = writer->getBlock()->findAncestorOpInBlock(*user);
        if (position[step] > goal)
          continue;
        if (!isAlias(step))
          return;
        moving.push_back(step);
      }
    for (Operation *op : moving)
      position[op] = goal;
  }

  /// Whether `fresh` may be written over `old`.
  bool canReplace(Value fresh, Value old) {
    Operation *writer = fresh.getDefiningOp();
    if (auto wait = dyn_cast<WaitOp>(writer))
      writer = startOf(wait);
    bool safe = true;
    forReads(old, *old.getParentBlock(), [&](OpOperand &use, Operation *step) {
      if (step != writer)
        safe &= position[step] < position[writer];
      else
        safe &= use.getOwner() == writer && isa<LaunchOp>(writer) &&
                bytesOf(use.get()) == bytesOf(old) &&
                overwrites(cast<LaunchOp>(writer), use.getOperandNumber(),
                           cast<OpResult>(fresh).getResultNumber());
    });
    return safe;
  }

  bool overwrites(LaunchOp launch, unsigned argument, unsigned result) {
    StringAttr name = launch.getKernelAttr().getAttr();
    auto [entry, fresh] = overwritable.try_emplace({name, argument, result});
    if (fresh)
      entry->second = canOverwrite(symbols.lookup<func::FuncOp>(name), argument, result);
    return entry->second;
  }

  int64_t slotBytes(int64_t bytes) const {
    if (alignment > 0)
      return roundUp(bytes, roundUp(alignment, FrameAlignment));
    // Tensors whose sizes are powers of two would otherwise all start in the same cache set.
    bytes = roundUp(bytes, FrameAlignment);
    return bytes % 4096 == 0 ? bytes + 5 * FrameAlignment : bytes;
  }

  void allocate(Block &block) {
    Builder builder(module.getContext());
    llvm::DenseSet<Value> inPorts;
    for (Value result : block.getTerminator()->getOperands())
      inPorts.insert(storageOf(result).first);
    Frame frame;
    llvm::DenseMap<Value, int64_t> offsets;
    llvm::DenseMap<Operation *, SmallVector<Value, 2>> dying;
    SmallVector<Value> dead;
    std::deque<SmallVector<Value>> delayed;
    for (Operation &op : block) {
      if (isa<WaitOp>(op))
        dead.append(dying.lookup(&op));
      if (!isa<LaunchOp, LoopOp, StartOp>(op))
        continue;
      if (!op.getDiscardableAttr(Alongside) && rules.enabled("reuse-buffers")) {
        delayed.push_back(std::exchange(dead, {}));
        // A loop overlaps nothing, and needs much.
        int64_t kept = isa<LoopOp>(op) ? 0 : std::max<int64_t>(reuseDelay, 0);
        for (; std::ssize(delayed) > kept; delayed.pop_front())
          for (Value value : delayed.front())
            frame.release(offsets[value], slotBytes(bytesOf(value)));
      }
      // An exchange writes the results of its wait from the start on.
      Operation *giver = isa<StartOp>(op) ? waitOf(cast<StartOp>(op)) : &op;
      SmallVector<int64_t> own;
      for (OpResult result : giver->getResults()) {
        if (inPorts.contains(result)) {
          own.push_back(-1);
          continue;
        }
        SmallVectorImpl<Value> &last = dying[&op];
        auto *old = llvm::find_if(last, [&](Value value) {
          return rules.enabled("in-place") && value.getDefiningOp() != &op &&
                 bytesOf(value) == bytesOf(result) && canReplace(result, value);
        });
        own.push_back(old == last.end() ? frame.allocate(slotBytes(bytesOf(result)))
                                        : offsets[*old]);
        if (old != last.end())
          last.erase(old);
        offsets[result] = own.back();
        Operation *reader = lastReader(result);
        dying[reader ? reader : giver].push_back(result);
      }
      giver->setDiscardableAttr(attr::Offsets, builder.getDenseI64ArrayAttr(own));
      if (auto loop = dyn_cast<LoopOp>(op)) {
        int64_t bytes = std::max(loop.getTeams() * teamAreaBytes(loop), slotBytes(1));
        int64_t offset = frame.allocate(bytes);
        op.setDiscardableAttr(attr::TeamOffset, builder.getI64IntegerAttr(offset));
        if (rules.enabled("reuse-buffers"))
          frame.release(offset, bytes);
      }
      dead.append(dying.lookup(&op));
    }
    block.getParentOp()->setDiscardableAttr(attr::FrameBytes,
                                            builder.getI64IntegerAttr(frame.size()));
  }

  ModuleOp module;
  SymbolTable symbols;
  const Rules &rules;
  int64_t alignment, reuseDelay;

  llvm::DenseMap<Type, func::FuncOp> copiers;
  llvm::DenseMap<std::tuple<StringAttr, unsigned, unsigned>, bool> overwritable;
  llvm::DenseMap<Operation *, int64_t> position;
};

struct Plan : impl::PlanBase<Plan> {
  using Base::Base;

  void runOnOperation() override {
    Rules rules(disable, remarks);
    Planner planner(getOperation(), rules, alignment, /*reuseDelay=*/linger);
    bool fused = true;
    forEachBody(getOperation(), [&](Block &block) {
      for (Operation &op : block.without_terminator())
        if (fused && !isAlias(&op) &&
            !isa<LaunchOp, LoopOp, StartOp, WaitOp, ConstantOp, TableOp>(op)) {
          emitError(op.getLoc(), "nc-plan cannot take ") << op.getName() << "; run nc-fuse first";
          fused = false;
        }
      if (fused)
        planner.plan(block);
    });
    if (!fused)
      signalPassFailure();
  }
};

} // namespace
} // namespace nc
