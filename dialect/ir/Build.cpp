#include "dialect/ir/Build.h"

using namespace mlir;

namespace nc {

static RankedTensorType resized(Value x, int64_t axis, int64_t length) {
  Shape shape(shapeOf(x));
  shape[axis] = length;
  return typeOf(x).clone(shape);
}

Value Build::splat(RankedTensorType type, double number) {
  Type element = type.getElementType();
  Attribute scalar = element.isF32()
                         ? Attribute(builder.getF32FloatAttr(static_cast<float>(number)))
                         : builder.getIntegerAttr(element, static_cast<int64_t>(number));
  return op<ConstantOp>(DenseElementsAttr::get(type, scalar));
}

Value Build::iota(Sizes shape, int64_t axis, Type element) {
  return op<IotaOp>(RankedTensorType::get(shape, element), axis);
}

Value Build::convert(Value x, Type element) {
  return typeOf(x).getElementType() == element ? x : op<ConvertOp>(typeOf(x).clone(element), x);
}

Value Build::broadcast(Value x, Sizes shape, Sizes axes) {
  return shapeOf(x) == shape ? x : op<BroadcastOp>(typeOf(x).clone(shape), x, axes);
}

Value Build::spread(Value x, Sizes shape) {
  return broadcast(x, shape, llvm::to_vector(llvm::seq(rankOf(x))));
}

Value Build::reshape(Value x, Sizes shape) {
  return shapeOf(x) == shape ? x : op<ReshapeOp>(typeOf(x).clone(shape), x);
}

Value Build::transpose(Value x, Sizes order) {
  if (llvm::is_sorted(order))
    return x;
  Shape shape;
  for (int64_t axis : order)
    shape.push_back(shapeOf(x)[axis]);
  return op<TransposeOp>(typeOf(x).clone(shape), x, order);
}

Value Build::flip(Value x) {
  auto order = llvm::to_vector(llvm::seq(rankOf(x)));
  std::swap(order[order.size() - 2], order.back());
  return transpose(x, order);
}

Value Build::slice(Value x, int64_t axis, int64_t start, int64_t length) {
  if (start == 0 && length == shapeOf(x)[axis])
    return x;
  return op<SliceOp>(resized(x, axis, length), x, axis, start);
}

Value Build::pad(Value x, int64_t axis, int64_t start, int64_t length) {
  if (start == 0 && length == shapeOf(x)[axis])
    return x;
  return op<PadOp>(resized(x, axis, length), x, axis, start);
}

Value Build::concat(ValueRange parts, int64_t axis) {
  if (parts.size() == 1)
    return parts.front();
  int64_t length = 0;
  for (Value part : parts)
    length += shapeOf(part)[axis];
  return op<ConcatOp>(resized(parts.front(), axis, length), parts, axis);
}

Value Build::reduce(Reduction kind, Value x, Sizes axes) {
  if (axes.empty())
    return x;
  Shape shape;
  for (int64_t axis : llvm::seq(rankOf(x)))
    if (!llvm::is_contained(axes, axis))
      shape.push_back(shapeOf(x)[axis]);
  return op<ReduceOp>(typeOf(x).clone(shape), kind, x, axes);
}

Value Build::matmul(Value a, Value b, Precision reads) {
  return op<MatmulOp>(resized(a, rankOf(a) - 1, shapeOf(b).back()), a, b, reads, nullptr);
}

} // namespace nc
