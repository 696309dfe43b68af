// Where each element of a view lies in its operand.
#include "dialect/Ops.h"

using namespace mlir;

namespace nc {

Shape stridesOf(ArrayRef<int64_t> shape) {
  Shape strides;
  for (size_t axis = 0; axis < shape.size(); ++axis)
    strides.push_back(product(shape.drop_front(axis + 1)));
  return strides;
}

Value stripViews(Value value) {
  while (isView(value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  return value;
}

StridedView BroadcastOp::getStridedView() {
  ArrayRef<int64_t> from = shapeOf(getInput());
  Shape strides(rankOf(getResult()), 0);
  for (auto [axis, size, stride] : llvm::zip(getAxes(), from, stridesOf(from)))
    strides[axis] = size == 1 ? 0 : stride;
  return {strides};
}

StridedView ReshapeOp::getStridedView() { return {stridesOf(shapeOf(getResult()))}; }

StridedView TransposeOp::getStridedView() {
  Shape from = stridesOf(shapeOf(getInput())), strides;
  for (int64_t axis : getOrder())
    strides.push_back(from[axis]);
  return {strides};
}

StridedView SliceOp::getStridedView() {
  Shape strides = stridesOf(shapeOf(getInput()));
  return {strides, getStart() * strides[getAxis()]};
}

} // namespace nc
