#include "passes/kernels/Access.h"

#include "dialect/analysis/Kernels.h"
#include "dialect/ir/Narrow.h"

using namespace mlir;

namespace nc {

/// A row that is read twice should still be in the core's cache.
static constexpr int64_t LongestRow = 1 << 17;

Access accessOf(Operation *user, unsigned operand) {
  Value input = user->getOperand(operand);
  auto along = [&](int64_t axis) {
    return axis + 1 == rankOf(input) && axis > 0 ? Access::InRow : Access::Moved;
  };
  if (user->hasTrait<Pointwise>() || isLargestMagnitude(user))
    return Access::Same;
  return llvm::TypeSwitch<Operation *, Access>(user)
      .Case<ReshapeOp, PartialSumOp>([](auto) { return Access::Same; })
      .Case<SliceOp, PadOp, ConcatOp>([&](auto op) { return along(op.getAxis()); })
      .Case([](TransposeOp) { return Access::Moved; })
      .Case<DynamicSliceOp, UpdateOp>(
          [&](auto) { return rankOf(input) ? Access::Moved : Access::Repeated; })
      .Case<GatherOp, TakeOp>([&](auto) { return operand == 1 ? Access::InRow : Access::Repeated; })
      .Case([&](BroadcastOp op) {
        int64_t run = sizeOf(op) / sizeOf(input);
        if (run == 1)
          return Access::Same;
        return repeatsTrailing(op) && sizeOf(input) > 1 && run <= LongestRow ? Access::InRow
                                                                             : Access::Repeated;
      })
      .Case([](ReduceOp op) { return reducesTrailing(op) ? Access::InRow : Access::Moved; })
      .Default(Access::Repeated);
}

size_t positionRead(Operation *user, unsigned operand, size_t position, Access access) {
  if (accessOf(user, operand) == Access::Same)
    return position;
  // All positions in a row read the same element of what is spread over it.
  if (isa<BroadcastOp>(user) && access <= Access::InRow)
    position = 0;
  if (!isFree(user) && !isa<ConcatOp>(user))
    return llvm::hash_combine(position, user, operand);
  return llvm::hash_combine(position, user->getName(), user->hashProperties(), operand,
                            user->getOperand(operand).getType(), user->getResult(0).getType());
}

bool isReadInRows(Value value) {
  llvm::SmallSetVector<Value, 32> reached;
  reached.insert(value);
  for (unsigned next = 0; next < reached.size(); ++next)
    for (OpOperand &use : reached[next].getUses()) {
      if (use.getOwner()->hasTrait<OpTrait::IsTerminator>())
        continue;
      if (accessOf(use.getOwner(), use.getOperandNumber()) > Access::InRow)
        return false;
      reached.insert(use.getOwner()->getResult(0));
    }
  return true;
}

bool isAddress(Operation *op) {
  if (!isa<SliceOp>(op) || !isAlias(op))
    return false;
  Operation *source = storageOf(op->getResult(0)).first.getDefiningOp();
  return !source || isa<LoopOp, LaunchOp, WaitOp>(source);
}

bool isFree(Operation *op) {
  // For the same reason the stream of random numbers is an argument.
  if (isa<ConstantOp>(op))
    return splatValue(op->getResult(0)) &&
           (sizeOf(op->getResult(0)) > 1 ||
            llvm::none_of(op->getUsers(), llvm::IsaPred<RandomOp, AttentionOp, AttentionGradOp>));
  if (isa<ConvertOp>(op))
    return widenedBy(op->getResult(0)) != nullptr;
  return costOf(op) == Cost::Free && !isAddress(op);
}

} // namespace nc
