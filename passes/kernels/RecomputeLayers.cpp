// nc-recompute-layers: drops saved values until a pass over the batch fits its memory. What fits
// depends on fusion and on the holes in a frame, so each choice is planned on a copy.
#include "passes/kernels/RecomputeLayers.h"

#include "dialect/analysis/Kernels.h"
#include "dialect/ir/Narrow.h"
#include "passes/Marks.h"
#include "passes/Passes.h"
#include "passes/Rules.h"
#include "passes/graph/Simplify.h"
#include "passes/kernels/SavedValues.h"

using namespace mlir;

namespace nc {
#define GEN_PASS_DEF_RECOMPUTELAYERS
#include "passes/Passes.h.inc"

namespace {

constexpr llvm::StringLiteral Rule = "recompute-layers";

std::string showBytes(int64_t bytes) {
  for (auto [unit, name] : {std::pair(1e9, "GB"), {1e6, "MB"}, {1e3, "kB"}})
    if (static_cast<double>(bytes) >= unit)
      return llvm::formatv("{0:f1} {1}", static_cast<double>(bytes) / unit, name);
  return std::to_string(bytes) + " bytes";
}

/// The bytes of what the backward steps among `ops` leave for other ops, of which the terminator
/// counts only if `withYielded`.
int64_t gradientBytes(ArrayRef<Operation *> ops, bool withYielded) {
  llvm::DenseSet<Operation *> own(llvm::from_range, ops);
  int64_t bytes = 0;
  for (Operation *op : llvm::make_filter_range(ops, isBackwardStep)) {
    auto isOther = [&](Operation *user) {
      Operation *step = op->getBlock()->findAncestorOpInBlock(*user);
      return !own.contains(step) && (withYielded || step != op->getBlock()->getTerminator());
    };
    for (Value result : op->getResults())
      bytes += llvm::any_of(result.getUsers(), isOther) ? bytesOf(result) : 0;
  }
  return bytes;
}

/// The bytes of what the loops of `block` read whole: weights that were packed or rounded for them.
int64_t weightCopyBytes(Block &block) {
  llvm::DenseSet<Value> copies;
  for (LoopOp loop : block.getOps<LoopOp>())
    loop.getBody().walk([&](Operation *op) {
      for (Value operand : op->getOperands())
        if (Value source = stripViews(operand); source.getParentBlock() == &block)
          copies.insert(widenedBy(source) ? widenedBy(source) : source);
    });
  int64_t bytes = 0;
  for (Value copy : copies)
    bytes += isa_and_nonnull<ConvertOp, UnpackOp>(copy.getDefiningOp()) ? bytesOf(copy) : 0;
  return bytes;
}

struct RecomputeLayers : impl::RecomputeLayersBase<RecomputeLayers> {
  using Base::Base;

  AddPlanning addPlanning = [](PassManager &manager) {
    manager.addPass(createFuse());
    manager.addPass(createPlan());
  };

  void runOnOperation() override {
    Rules rules(disable, remarks);
    if (!rules.enabled(Rule) || (memoryBudget == 0 && deviceBytes == 0))
      return;
    for (auto entry : getOperation().getOps<func::FuncOp>()) {
      if (!entry.isPublic())
        continue;
      bool warned = false;
      forEachBody(entry.front(), [&](Block &block) { fit(entry, block, rules, warned); });
    }
  }

  /// The bytes of the frame that `block` would have without these values.
  int64_t frameBytes(func::FuncOp entry, Block &block, const llvm::DenseSet<Value> &dropped) {
    OwningOpRef<ModuleOp> module = getOperation().cloneWithoutRegions();
    auto builder = OpBuilder::atBlockEnd(&module->getBodyRegion().emplaceBlock());
    IRMapping copies;
    for (auto function : getOperation().getOps<func::FuncOp>())
      if (function == entry || isKernel(function))
        builder.clone(*function, copies);
    Block *body = copies.lookup(&block);
    llvm::DenseSet<Value> own;
    for (Value value : dropped)
      own.insert(copies.lookup(value));
    computeAgain(*body, own);
    eraseUnused(*body);

    PassManager manager(&getContext());
    manager.enableVerifier(false);
    addPlanning(manager);
    // The same passes will report on the real module.
    ScopedDiagnosticHandler quiet(&getContext(), [](Diagnostic &) { return success(); });
    if (failed(manager.run(*module)))
      return 0;
    return body->getParentOp()->getAttrOfType<IntegerAttr>(attr::FrameBytes).getInt();
  }

  void fit(func::FuncOp entry, Block &block, const Rules &rules, bool &warned) {
    SavedValues saved(block);
    // Without a budget, activations may take what the weights, state and gradients leave.
    int64_t limit = memoryBudget, copies = weightCopyBytes(block);
    if (memoryBudget == 0) {
      limit = deviceBytes - copies - gradientBytes(saved.ops(), /*withYielded=*/true);
      for (Value argument : entry.getArguments())
        limit -= bytesOf(argument);
    }
    if (auto loop = dyn_cast<LoopOp>(block.getParentOp()))
      limit /= loop.getTeams();
    // Where the weights alone are too large, or little of the frame is saved, nothing would help.
    if (limit < 0 || 4 * saved.savedBytes() <= limit)
      return;
    // The workspaces of kernels come on top of the frame.
    int64_t goal = limit - limit / 20;
    int64_t others = copies + gradientBytes(saved.ops(), /*withYielded=*/false);
    auto activationBytes = [&](const llvm::DenseSet<Value> &dropped) {
      return frameBytes(entry, block, dropped) - others;
    };
    int64_t whole = activationBytes({});
    if (whole <= goal)
      return;

    saved.findLayers();
    SavedValues::Choice choice = saved.choose(0);
    int64_t bytes = activationBytes(choice.dropped);
    // What is kept adds about its own size, so a few steps come close to the limit.
    for (int64_t trials = 6, low = 0, high = saved.savedBytes(), room = goal - bytes;
         trials > 0 && room > low; --trials) {
      SavedValues::Choice more = saved.choose(room);
      int64_t needed = activationBytes(more.dropped);
      if (needed <= goal) {
        choice = std::move(more);
        bytes = needed;
      }
      (needed <= goal ? low : high) = room;
      room += goal - needed;
      if (room <= low || room >= high)
        room = (low + high) / 2;
    }

    std::string allowed = memoryBudget > 0
                              ? "the memory budget of " + showBytes(limit)
                              : "the " + showBytes(limit) + " that the device has left for them";
    if (bytes < whole) {
      report(choice, rules);
      rules.fired(entry, Rule,
                  llvm::formatv("the activations of a pass take {0} in place of {1}, for {2}; the "
                                "forward pass is cut into {3} layers",
                                showBytes(bytes), showBytes(whole), allowed, saved.layers()));
      computeAgain(block, choice.dropped);
      eraseUnused(block);
    } else {
      rules.declined(entry, Rule, "dropping saved values would free no memory");
    }
    if (bytes > limit && !std::exchange(warned, true))
      emitWarning(entry.getLoc()) << "the activations of @" << entry.getName() << " take "
                                  << showBytes(std::min(bytes, whole))
                                  << " even with layers recomputed, which is more than " << allowed;
  }

  static void report(const SavedValues::Choice &choice, const Rules &rules) {
    for (Value value : choice.saved) {
      Operation *op = value.getDefiningOp();
      auto origin = op->getAttrOfType<StringAttr>(attr::Origin);
      rules.fired(op, Rule,
                  llvm::formatv("{0} of {1} are dropped, and computed again for the backward pass",
                                showBytes(bytesOf(value)),
                                origin ? origin.strref() : op->getName().stripDialect()));
    }
  }
};

} // namespace

void addRecomputingAndPlanning(PassManager &manager, const KernelPipelineOptions &options,
                               const AddPlanning &addPlanning) {
  auto pass = std::make_unique<RecomputeLayers>(options.withRules<RecomputeLayersOptions>(
      {.memoryBudget = options.deviceBytes > 0 ? 0 : options.memoryBudget,
       .deviceBytes = options.deviceBytes}));
  pass->addPlanning = addPlanning;
  manager.addPass(std::move(pass));
  addPlanning(manager);
}

} // namespace nc
