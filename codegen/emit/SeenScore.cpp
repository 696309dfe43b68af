#include "codegen/emit/SeenScore.h"

#include "mlir/IR/IRMapping.h"

#include <cmath>

using namespace mlir;

namespace nc {

/// Beside a bounded score, this has the weight 0.
static constexpr double HighestMask = -1e3;
static constexpr int MaxDepth = 12;

SeenScore::SeenScore(const ScoreFunction &original) : original(original) {
  // The copy needs a composite for its parent, but none of its operands.
  Operation *op = original.region.getParentOp();
  OperationState state(op->getLoc(), op->getName());
  IRMapping mapping;
  original.region.cloneInto(state.addRegion(), mapping);
  owner = Operation::create(state);
}

ScoreFunction SeenScore::withRegion(const ScoreFunction &function, Region &region) {
  struct {
    Region &getScore() const { return *region; }
    OperandRange getCaptures() const { return captures; }
    Region *region;
    OperandRange captures;
  } op{&region, function.captures};
  ScoreFunction copy(op);
  copy.learned = function.learned;
  copy.gateAt = function.gateAt;
  return copy;
}

void SeenScore::takeMasks(Value score, int depth) {
  if (depth > MaxDepth)
    return;
  if (auto sum = score.getDefiningOp<AddOp>()) {
    takeMasks(sum.getLhs(), depth + 1);
    takeMasks(sum.getRhs(), depth + 1);
  } else if (auto select = score.getDefiningOp<SelectOp>()) {
    for (bool seen : {true, false}) {
      double low = splatValue(select.getOperand(seen ? 2 : 1)).value_or(0);
      if (!(low <= HighestMask))
        continue;
      isInfinite &= std::isinf(low);
      masks.emplace_back(select.getCondition(), seen);
      return takeMasks(select.getOperand(seen ? 1 : 2), depth + 1);
    }
  }
}

std::unique_ptr<SeenScore> SeenScore::of(const ScoreFunction &original, const Bounds &bounds) {
  std::unique_ptr<SeenScore> result(new SeenScore(original));
  Region &region = result->owner.get()->getRegion(0);
  Operation &yield = region.front().back();
  result->takeMasks(yield.getOperand(0), 0);
  OpBuilder builder(&yield);
  Build b(builder, yield.getLoc());
  for (auto [condition, seen] : result->masks) {
    // The derivatives choose by the same conditions.
    for (SelectOp select : region.getOps<SelectOp>())
      if (select.getCondition() == condition)
        select.getResult().replaceAllUsesWith(select.getOperand(seen ? 1 : 2));
    Value own = seen ? condition : b.op<NotOp>(condition);
    result->condition = result->condition ? b.op<AndOp>(result->condition, own) : own;
  }
  result->bounds.emplace(region, bounds.of(original.region.getArgument(0)));
  return result->condition && result->bounds->ofResult() <= SafeExponent ? std::move(result)
                                                                         : nullptr;
}

} // namespace nc
