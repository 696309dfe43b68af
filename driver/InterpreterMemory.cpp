#include "driver/InterpreterMemory.h"

#include "dialect/ir/LinearLoss.h"

using namespace mlir;

namespace nc {

/// The scores or logits that a composite's decomposition holds while it runs.
static int64_t hiddenElements(Operation *op) {
  constexpr int64_t Copies = 4;
  return llvm::TypeSwitch<Operation *, int64_t>(op)
      .Case<AttentionOp, AttentionGradOp>([](auto attention) {
        return Copies * sizeOf(attention.getLse()) * shapeOf(attention.getK())[1];
      })
      .Case<LinearCrossEntropyOp, LinearCrossEntropyGradOp>(
          [](auto loss) { return Copies * sizeOf(loss.getTargets()) * loss.getClasses(); })
      .Case([](LinearLossOp loss) {
        return 2 * Copies * LinearLoss{loss}.count() * LinearLoss{loss}.classes();
      })
      .Default(int64_t{0});
}

uint64_t bytesToInterpret(func::FuncOp function) {
  DenseMap<Value, size_t> usesLeft;
  int64_t live = 0;
  auto define = [&](ValueRange values) {
    for (Value value : values) {
      usesLeft[value] = value.getNumUses();
      live += sizeOf(value);
    }
  };
  define(function.getArguments());
  int64_t peak = live;
  for (Operation &op : function.front()) {
    define(op.getResults());
    peak = std::max(peak, live + hiddenElements(&op));
    for (Value operand : op.getOperands())
      if (--usesLeft[operand] == 0)
        live -= sizeOf(operand);
  }
  return peak * sizeof(double);
}

} // namespace nc
