#include "driver/rules/ResultTypes.h"

#include "driver/rules/OpAttributes.h"

using namespace mlir;

namespace nc {
namespace {

using Sizes = ArrayRef<int64_t>;

template <typename... Ops> bool is(OperationName name) {
  return ((name.getTypeID() == TypeID::get<Ops>()) || ...);
}

Shape join(Sizes front, Sizes back) {
  Shape shape(front);
  llvm::append_range(shape, back);
  return shape;
}

/// A size of -1 takes what the others leave of `elements`.
Shape filled(Shape shape, int64_t elements) {
  for (int64_t size : shape)
    elements /= std::max<int64_t>(size, 1);
  if (auto *open = llvm::find(shape, -1); open != shape.end())
    *open = elements;
  return shape;
}

/// The shape of the first result.
Shape inferShape(OperationName name, ValueRange operands, const NamedAttrList &attributes) {
  auto shapeAt = [&](size_t i) { return i < operands.size() ? shapeOf(operands[i]) : Sizes(); };
  auto sizesAt = [&](StringRef key) { return sizesOf(attributes.get(key)).value_or(Shape()); };
  auto isBelow = [](int64_t axis, Sizes shape) { return 0 <= axis && axis < std::ssize(shape); };
  Sizes first = shapeAt(0), second = shapeAt(1);
  Shape shape(first);
  int64_t axis =
      is<TopkOp>(name) ? std::ssize(first) - 1 : integerOf(attributes.get("axis")).value_or(-1);

  if (attributes.get("shape"))
    return is<ReshapeOp>(name) ? filled(sizesAt("shape"), product(first)) : sizesAt("shape");
  if (attributes.get("length") && isBelow(axis, first)) {
    shape[axis] = integerOf(attributes.get("length")).value_or(0);
  } else if (is<ConcatOp>(name) && isBelow(axis, first)) {
    for (Value part : operands.drop_front())
      shape[axis] += isBelow(axis, shapeOf(part)) ? shapeOf(part)[axis] : 0;
  } else if (is<TransposeOp>(name)) {
    for (auto [size, from] : llvm::zip(shape, sizesAt("order")))
      size = isBelow(from, first) ? first[from] : 1;
  } else if (is<ReduceOp>(name)) {
    shape.clear();
    for (auto [index, size] : llvm::enumerate(first))
      if (!llvm::is_contained(sizesAt("axes"), static_cast<int64_t>(index)))
        shape.push_back(size);
  } else if (is<MatmulOp>(name) && !first.empty() && !second.empty()) {
    shape.back() = second.back();
  } else if (is<AttentionOp>(name) && !first.empty() && !shapeAt(2).empty()) {
    shape.back() = shapeAt(2).back();
  } else if (is<GatherOp>(name) && !first.empty()) {
    shape = join(second, first.drop_front());
  } else if (is<TakeOp>(name)) {
    shape.assign(second.begin(), second.end());
  } else if (is<LinearCrossEntropyOp>(name) && !first.empty()) {
    shape.pop_back();
  }
  return shape;
}

} // namespace

StringRef attributeForType(OperationName name) {
  if (is<SliceOp, PadOp, DynamicSliceOp, TopkOp>(name))
    return "length";
  if (is<ReshapeOp, BroadcastOp, IotaOp, RandomOp>(name))
    return "shape";
  return is<ConvertOp>(name) ? "element" : "";
}

SmallVector<Type> inferResultTypes(OperationName name, ValueRange operands,
                                   const NamedAttrList &attributes) {
  MLIRContext *context = name.getContext();
  SmallVector<Type> types;
  if (auto *interface = name.getInterface<InferTypeOpInterface>()) {
    if (failed(interface->inferReturnTypes(context, std::nullopt, operands,
                                           attributes.getDictionary(context), nullptr, {}, types)))
      types.clear();
    return types;
  }
  StringRef needed = attributeForType(name);
  if (needed.empty() ? !is<ConcatOp, TransposeOp, ReduceOp, MatmulOp, AttentionOp, GatherOp, TakeOp,
                           LinearCrossEntropyOp>(name)
                     : !attributes.get(needed))
    return {};

  Type element = operands.empty() || is<RandomOp>(name) ? Float32Type::get(context)
                                                        : typeOf(operands[0]).getElementType();
  if (auto given = dyn_cast_if_present<TypeAttr>(attributes.get("element"));
      given && given.getValue().isIntOrFloat())
    element = given.getValue();
  if (is<TopkOp>(name))
    element = IntegerType::get(context, 32);
  Shape shape = inferShape(name, operands, attributes);
  types.push_back(RankedTensorType::get(shape, element));
  if (is<AttentionOp>(name))
    types.push_back(RankedTensorType::get(
        shape.size() == 4 ? Shape{shape[0], shape[2], shape[1]} : shape, element));
  return types;
}

} // namespace nc
