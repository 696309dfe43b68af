// Inlines and drops functions, and holds the pass nc-inline.
#include "passes/graph/Functions.h"

#include "dialect/ir/KeyRange.h"
#include "dialect/ir/Verify.h"
#include "passes/Marks.h"
#include "passes/Passes.h"

#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using func::FuncOp;

namespace nc {

#define GEN_PASS_DEF_INLINEPASS
#include "passes/Passes.h.inc"

/// The name of the function that `op` runs, or null.
static StringAttr calleeOf(Operation *op) {
  if (auto call = dyn_cast<func::CallOp>(op))
    return call.getCalleeAttr().getAttr();
  if (auto grad = dyn_cast<GradOp>(op))
    return grad.getCalleeAttr().getAttr();
  if (auto launch = dyn_cast<LaunchOp>(op))
    return launch.getKernelAttr().getAttr();
  return nullptr;
}

static void inlineCallsIn(Operation *parent, const SymbolTable &symbols) {
  SmallVector<Operation *> calls;
  parent->walk([&](Operation *op) {
    if (isa<func::CallOp, LaunchOp>(op))
      calls.push_back(op);
  });
  for (Operation *call : calls) {
    OpBuilder builder(call);
    call->replaceAllUsesWith(inlineBody(builder, symbols, symbols.lookup<FuncOp>(calleeOf(call)),
                                        call->getOperands(), call->getLoc()));
    call->erase();
  }
}

SmallVector<Value> inlineBody(OpBuilder &builder, const SymbolTable &symbols, FuncOp callee,
                              ValueRange arguments, Location site) {
  IRMapping mapping;
  mapping.map(callee.getArguments(), arguments);
  auto mappedOperands = [&](Operation &op) {
    return llvm::map_to_vector(op.getOperands(), [&](Value x) { return mapping.lookup(x); });
  };
  auto calledFromSite = [&](Location loc) -> Location {
    return isa<UnknownLoc>(site) ? loc : isa<UnknownLoc>(loc) ? site : CallSiteLoc::get(loc, site);
  };
  for (Operation &op : callee.front().without_terminator()) {
    if (isa<func::CallOp, LaunchOp>(op)) {
      mapping.map(op.getResults(),
                  inlineBody(builder, symbols, symbols.lookup<FuncOp>(calleeOf(&op)),
                             mappedOperands(op), calledFromSite(op.getLoc())));
      continue;
    }
    Operation *copy = builder.clone(op, mapping);
    copy->walk([&](Operation *inner) { inner->setLoc(calledFromSite(inner->getLoc())); });
    if (copy->getNumRegions() != 0)
      inlineCallsIn(copy, symbols);
  }
  return mappedOperands(callee.front().back());
}

void rewriteReached(ModuleOp module, const SymbolTable &symbols,
                    function_ref<void(FuncOp)> rewrite) {
  SetVector<FuncOp> reached;
  for (FuncOp function : module.getOps<FuncOp>())
    if (function.isPublic())
      reached.insert(function);
  for (size_t next = 0; next < reached.size(); ++next) {
    FuncOp function = reached[next];
    rewrite(function);
    function.walk([&](Operation *op) {
      if (StringAttr name = calleeOf(op))
        reached.insert(symbols.lookup<FuncOp>(name));
    });
  }
  for (FuncOp function : llvm::make_early_inc_range(module.getOps<FuncOp>()))
    if (!reached.contains(function))
      function.erase();
}

/// Code that trusted a false claim would be wrong. Later passes prove these again where they can.
static void dropUnprovedClaims(Operation *op) {
  llvm::TypeSwitch<Operation *>(op).Case<AttentionOp, AttentionGradOp>(
      [](auto attention) { attention.removeDotBoundAttr(); });
  op->removeDiscardableAttr(Alongside);
  op->removeDiscardableAttr(attr::Skippable);
  op->removeDiscardableAttr(FiniteMask::Name);
}

namespace {

struct InlinePass : impl::InlinePassBase<InlinePass> {
  using InlinePassBase::InlinePassBase;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (failed(verifyModel(module)) || failed(hideOtherEntries()))
      return signalPassFailure();
    SymbolTable symbols(module);
    rewriteReached(module, symbols, [&](FuncOp function) { inlineCallsIn(function, symbols); });
    module.walk(dropUnprovedClaims);
  }

  LogicalResult hideOtherEntries() {
    SmallVector<StringRef> names;
    for (FuncOp function : getOperation().getOps<FuncOp>()) {
      if (!function.isPublic())
        continue;
      names.push_back(function.getName());
      if (!entries.empty() && !llvm::is_contained(entries, function.getName()))
        function.setPrivate();
    }
    for (const std::string &entry : entries)
      if (!llvm::is_contained(names, entry))
        return emitError(getOperation().getLoc())
               << "no entry named '" << entry << "'; the model has: " << llvm::join(names, ", ");
    return success();
  }
};

} // namespace
} // namespace nc
