#include "passes/kernels/HeadPrologues.h"

#include "dialect/analysis/Kernels.h"
#include "passes/Marks.h"

using namespace mlir;

namespace nc {
namespace {

constexpr size_t MostVisited = 128;

StringRef originOf(Operation *op) {
  auto origin = op->getAttrOfType<StringAttr>(attr::Origin);
  return origin ? origin.strref() : "";
}

bool isOfNorm(Operation *op) { return originOf(op).ends_with("_norm"); }

class PrologueCopier {
public:
  explicit PrologueCopier(Operation *attention)
      : attention(attention), builder(attention), width(shapeOf(attention->getOperand(0)).back()),
        rows(std::min(sizeOf(attention->getOperand(0)), sizeOf(attention->getOperand(1))) / width) {
  }

  /// Null if `value` does not come from a norm or RoPE by work within a head.
  Value copy(Value value) {
    if (auto found = copies.find(value); found != copies.end())
      return found->second;
    copies[value] = nullptr;
    Operation *op = value.getDefiningOp();
    if (!op || copies.size() > MostVisited || op->getBlock() != attention->getBlock() ||
        sizeOf(value) < rows || !staysInHead(op))
      return nullptr;
    bool isWanted = !isView(op) && (originOf(op) == "rope" || isOfNorm(op));
    if (auto spread = dyn_cast<BroadcastOp>(op); spread && isOfNorm(op))
      hasWideNorm |= sizeOf(spread) > width * sizeOf(spread.getInput());
    SmallVector<Value> operands;
    for (Value operand : op->getOperands()) {
      Value own = copy(operand);
      isWanted |= own != nullptr;
      operands.push_back(own ? own : operand);
    }
    if (!isWanted)
      return nullptr;
    Operation *fresh = builder.clone(*op);
    fresh->setOperands(operands);
    fresh->setDiscardableAttr(HeadPrologue, builder.getUnitAttr());
    return copies[value] = fresh->getResult(0);
  }

  bool hasWideNorm = false;

private:
  bool staysInHead(Operation *op) const {
    if (auto sum = dyn_cast<ReduceOp>(op))
      return reducesTrailing(sum) && sizeOf(sum.getInput()) <= width * sizeOf(sum);
    return isPointwise(op) || isView(op) || (isa<ConcatOp>(op) && op->getNumOperands() <= 3);
  }

  Operation *attention;
  MarkingBuilder builder;
  int64_t width, rows;
  DenseMap<Value, Value> copies;
};

} // namespace

void copyHeadPrologues(Block &block, const Rules &rules) {
  if (!rules.enabled(HeadPrologueRule))
    return;
  for (Operation &op : block) {
    if (!isa<AttentionOp, AttentionGradOp>(op))
      continue;
    PrologueCopier copier(&op);
    for (OpOperand &use : op.getOpOperands().take_front(2)) {
      Value own = copier.copy(use.get());
      if (!own)
        continue;
      use.set(own);
      StringRef name = use.getOperandNumber() == 0 ? "q" : "k";
      if (std::exchange(copier.hasWideNorm, false))
        rules.declined(&op, HeadPrologueRule,
                       "the norm of " + name + " spans several heads, so its sums stay apart");
      else
        rules.fired(&op, HeadPrologueRule,
                    name + " is normed or rotated as attention reads it, in no pass of its own");
    }
  }
}

} // namespace nc
