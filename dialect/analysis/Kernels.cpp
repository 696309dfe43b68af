#include "dialect/analysis/Kernels.h"

#include "dialect/Attributes.h"
#include "dialect/ir/Narrow.h"
#include "llvm/ADT/SetVector.h"

using namespace mlir;

namespace nc {

bool isKernel(func::FuncOp function) { return function->hasAttr(attr::Kernel); }

Operation *anchorOf(func::FuncOp kernel) {
  for (Operation &op : kernel.front())
    if (isAnchor(&op))
      return &op;
  return nullptr;
}

Value unflipped(Value value) {
  auto transpose = value.getDefiningOp<TransposeOp>();
  return transpose && rankOf(value) == 2 && transpose.getOrder()[0] == 1 ? transpose.getInput()
                                                                         : value;
}

Value stripReshapes(Value value) {
  while (auto reshape = value.getDefiningOp<ReshapeOp>())
    value = reshape.getInput();
  return value;
}

bool isAlias(Operation *op) {
  if (auto slice = dyn_cast_or_null<SliceOp>(op))
    return product(shapeOf(slice).take_front(slice.getAxis())) == 1;
  return isa_and_nonnull<ReshapeOp>(op);
}

std::pair<Value, int64_t> storageOf(Value value) {
  int64_t offset = 0;
  while (isAlias(value.getDefiningOp())) {
    if (auto slice = value.getDefiningOp<SliceOp>())
      offset += slice.getStart() * (bytesOf(value) / shapeOf(value)[slice.getAxis()]);
    value = value.getDefiningOp()->getOperand(0);
  }
  return {value, offset};
}

bool isCheap(Operation *op) { return costOf(op) == Cost::Cheap || isa<ReshapeOp>(op); }

bool isCheapToRead(Value value) {
  auto broadcast = value.getDefiningOp<BroadcastOp>();
  return splatValue(value) || (broadcast && 8 * sizeOf(broadcast.getInput()) <= sizeOf(value));
}

Value mainOperandOf(Operation *op) {
  if (!op || !isCheap(op))
    return nullptr;
  Value found;
  for (Value operand : op->getOperands()) {
    if (isCheapToRead(operand))
      continue;
    if (found && found != operand)
      return nullptr;
    found = operand;
  }
  return found;
}

int64_t batchesOf(MatmulOp op) { return product(shapeOf(op.getRhs()).drop_back(2)); }

int64_t rowsPerBatch(MatmulOp op) { return sizeOf(op) / batchesOf(op) / shapeOf(op).back(); }

bool isGram(MatmulOp op) {
  auto flips = [](Value flipped, Value matrix) {
    return flipped != matrix && unflipped(flipped) == matrix;
  };
  return flips(op.getLhs(), op.getRhs()) || flips(op.getRhs(), op.getLhs());
}

bool isSymmetric(MatmulOp op) {
  ArrayRef<int64_t> shape = shapeOf(op);
  return isGram(op) || (op->hasAttr(attr::Symmetric) && shape.size() == 2 && shape[0] == shape[1]);
}

bool repeatsTrailing(BroadcastOp op) {
  int64_t kept = 0;
  for (auto [axis, size] : llvm::zip(op.getAxes(), shapeOf(op.getInput())))
    if (size > 1)
      kept = axis + 1;
  return product(shapeOf(op).take_front(kept)) == sizeOf(op.getInput());
}

bool reducesTrailing(ReduceOp op) {
  ArrayRef<int64_t> shape = shapeOf(op.getInput());
  for (int64_t axis : op.getAxes())
    if (shape[axis] > 1)
      return product(shape.take_front(axis)) == sizeOf(op);
  return true;
}

bool sumsAlongside(func::FuncOp kernel) {
  auto sums = kernel.getOps<PartialSumOp>();
  if (sums.empty() || anchorOf(kernel))
    return false;
  PartialSumOp first = *sums.begin();
  int64_t rows = shapeOf(first.getInput())[0];
  auto alike = [&](PartialSumOp sum) {
    return sum->hasOneUse() && isa<func::ReturnOp>(*sum->user_begin()) &&
           shapeOf(sum.getInput())[0] == rows && sum.getBlock() == first.getBlock();
  };
  auto divides = [&](Value result) {
    return result.getDefiningOp<PartialSumOp>() || isLargestMagnitude(result.getDefiningOp()) ||
           sizeOf(result) % rows == 0;
  };
  return llvm::all_of(sums, alike) &&
         llvm::all_of(kernel.front().getTerminator()->getOperands(), divides);
}

bool canOverwrite(func::FuncOp kernel, unsigned argument, unsigned result) {
  Value old = kernel.getArgument(argument);
  Value updated = stripReshapes(kernel.front().getTerminator()->getOperand(result));
  if (bytesOf(old) != bytesOf(updated) || sizeOf(old) != sizeOf(updated))
    return false;
  Operation *anchor = anchorOf(kernel);
  if (anchor && anchor->hasTrait<InPlace>())
    return anchor->getOperand(0) == old && old.hasOneUse();
  if ((anchor && !isa<MatmulOp>(anchor)) || updated.getDefiningOp<PartialSumOp>() ||
      (anchor && updated.getDefiningOp() == anchor))
    return false;
  // Results of one size share a loop that loads before it stores, so an element that only reaches
  // its own position is safe.
  llvm::SmallSetVector<Value, 16> reached;
  reached.insert(old);
  for (unsigned next = 0; next < reached.size(); ++next)
    for (Operation *user : reached[next].getUsers()) {
      if (user->hasTrait<Pointwise>() || isa<ReshapeOp>(user))
        reached.insert(user->getResult(0));
      else if (!isa<func::ReturnOp>(user) && !(isa<PartialSumOp>(user) && sumsAlongside(kernel)))
        return false;
    }
  return true;
}

/// A division by a constant is rarely at fault.
static bool isRisky(Operation *op) {
  bool divides = isa<DivOp>(op) && !splatValue(op->getOperand(1));
  return divides || isa<LogOp, SqrtOp, RsqrtOp, PowOp, ExpOp>(op);
}

Operation *suspectOf(Value result) {
  Operation *own = stripReshapes(result).getDefiningOp();
  if (!own)
    return nullptr;
  llvm::SmallSetVector<Operation *, 16> feeding;
  feeding.insert(own);
  Operation *risky = nullptr;
  Operation *anchor = nullptr;
  for (unsigned next = 0; next < feeding.size(); ++next) {
    Operation *op = feeding[next];
    if (isAnchor(op))
      anchor = op;
    // A composite guards its own parts.
    if (isRisky(op) && !op->hasAttr(attr::Origin) && (!risky || op->isBeforeInBlock(risky)))
      risky = op;
    for (Value operand : op->getOperands())
      if (Operation *source = operand.getDefiningOp())
        feeding.insert(source);
  }
  if (risky)
    return risky;
  if (anchor && anchor->getNumRegions() > 0)
    for (Operation &op : anchor->getRegion(0).getOps())
      if (isRisky(&op))
        return &op;
  return anchor ? anchor : own;
}

SmallVector<std::optional<unsigned>> replacedBy(func::FuncOp entry) {
  llvm::DenseMap<Attribute, unsigned> replaceable;
  for (unsigned index = 0; index < entry.getNumArguments(); ++index) {
    auto role = entry.getArgAttrOfType<StringAttr>(index, attr::Role);
    Attribute name = entry.getArgAttr(index, attr::Name);
    if (role && (role == "parameter" || role == "state"))
      replaceable[name ? name : StringAttr::get(entry.getContext(), "arg" + Twine(index))] = index;
  }
  SmallVector<std::optional<unsigned>> replaced(entry.getNumResults());
  for (unsigned index = 0; index < entry.getNumResults(); ++index) {
    Attribute name = entry.getResultAttr(index, attr::Name);
    auto found = replaceable.find(
        name ? name : StringAttr::get(entry.getContext(), "result" + Twine(index)));
    if (found != replaceable.end())
      replaced[index] = found->second;
  }
  return replaced;
}

int64_t teamAreaBytes(LoopOp loop) {
  int64_t bytes = loop->getAttrOfType<IntegerAttr>(attr::FrameBytes).getInt();
  if (loop.getTeams() > 1)
    for (Value total : loop.getResults().take_front(loop.getSums()))
      bytes += roundUp(bytesOf(total), FrameAlignment);
  return bytes;
}

} // namespace nc
