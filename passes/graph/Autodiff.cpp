// The pass nc-autodiff. The rules are in Gradients.cpp.
#include "dialect/ir/Verify.h"
#include "passes/Passes.h"
#include "passes/graph/Functions.h"
#include "passes/graph/Gradients.h"
#include "passes/graph/Simplify.h"

using namespace mlir;

namespace nc {

#define GEN_PASS_DEF_AUTODIFFPASS
#include "passes/Passes.h.inc"

static LogicalResult expandGrads(Block &block, const SymbolTable &symbols);

static LogicalResult expand(GradOp op, const SymbolTable &symbols) {
  // The callee gets arguments of its own, so that a value that is passed twice counts as two.
  Region scratch;
  Block &body = scratch.emplaceBlock();
  for (Value input : op.getInputs())
    body.addArgument(input.getType(), op.getLoc());
  OpBuilder builder(op.getContext());
  builder.setInsertionPointToEnd(&body);
  auto callee = symbols.lookup<func::FuncOp>(op.getCalleeAttr().getAttr());
  auto yield = YieldOp::create(
      builder, op.getLoc(), inlineBody(builder, symbols, callee, body.getArguments(), op.getLoc()));
  auto wrt =
      llvm::map_to_vector(op.getWrt(), [&](int64_t i) { return Value(body.getArgument(i)); });
  if (failed(expandGrads(body, symbols)) || failed(appendGradients(body, wrt)))
    return failure();
  eraseUnused(body);

  for (auto [argument, input] : llvm::zip(body.getArguments(), op.getInputs()))
    argument.replaceAllUsesWith(input);
  op.replaceAllUsesWith(yield.getValues());
  yield.erase();
  op->getBlock()->getOperations().splice(op->getIterator(), body.getOperations());
  op.erase();
  return success();
}

static LogicalResult expandGrads(Block &block, const SymbolTable &symbols) {
  SmallVector<GradOp> grads;
  block.walk([&](GradOp op) { grads.push_back(op); });
  return success(llvm::all_of(grads, [&](GradOp op) { return succeeded(expand(op, symbols)); }));
}

namespace {

struct AutodiffPass : impl::AutodiffPassBase<AutodiffPass> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (failed(verifyModel(module)))
      return signalPassFailure();
    SymbolTable symbols(module);
    bool expanded = true;
    rewriteReached(module, symbols, [&](func::FuncOp function) {
      expanded = expanded && succeeded(expandGrads(function.front(), symbols));
    });
    if (!expanded)
      return signalPassFailure();
    module.walk([](StopGradientOp op) {
      op.replaceAllUsesWith(op.getInput());
      op.erase();
    });
  }
};

} // namespace
} // namespace nc
