#include "passes/batch/StartEarly.h"

#include "dialect/Ops.h"

using namespace mlir;

namespace nc {

/// Moves `op` to just after the last of its operands and `floor`. Before that, it does the same for
/// the cheap ops that only `op` reads, such as the transpose that finishes a gradient.
static void hoist(Operation *op, Operation *floor, unsigned depth) {
  for (Value operand : op->getOperands()) {
    Operation *source = operand.getDefiningOp();
    if (!source)
      continue;
    bool cheap = isInjective(source) || isa<AddOp, NegOp>(source);
    if (depth > 0 && cheap && source->hasOneUse())
      hoist(source, nullptr, depth - 1);
    if (!floor || floor->isBeforeInBlock(source))
      floor = source;
  }
  if (floor)
    op->moveAfter(floor);
}

void startEarly(Block &block) {
  auto starts = llvm::to_vector(block.getOps<StartOp>());
  Operation *previous = nullptr;
  for (StartOp start : starts) {
    hoist(start, previous, start.getKind() == Exchange::AllGather ? 0 : 8);
    previous = start;
  }
}

} // namespace nc
