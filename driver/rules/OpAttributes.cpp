#include "driver/rules/OpAttributes.h"

#include "driver/Messages.h"

using namespace mlir;

namespace nc {
namespace {

template <typename Enum> std::vector<std::string> namesUpTo(unsigned last) {
  std::vector<std::string> names;
  for (unsigned value : llvm::seq(last + 1))
    names.push_back(stringifyEnum(static_cast<Enum>(value)).str());
  return names;
}

/// The names of the values, in order, if the attribute is an enum.
std::vector<std::string> enumNames(OperationName op, StringRef name) {
  if (name == "predicate")
    return namesUpTo<Predicate>(getMaxEnumValForPredicate());
  if (name == "reads")
    return namesUpTo<Precision>(getMaxEnumValForPrecision());
  if (name == "sparse")
    return namesUpTo<MatmulSide>(getMaxEnumValForMatmulSide());
  if (name == "norm")
    return namesUpTo<Norm>(getMaxEnumValForNorm());
  if (name == "kind" && op.getStringRef() == ReduceOp::getOperationName())
    return namesUpTo<Reduction>(getMaxEnumValForReduction());
  return {};
}

int64_t fromStart(int64_t axis, int64_t rank) {
  return axis < 0 && axis >= -rank ? axis + rank : axis;
}

bool isF32(Attribute attribute) {
  auto real = dyn_cast<FloatAttr>(attribute);
  return real && real.getType().isF32();
}

} // namespace

std::optional<double> numberOf(Attribute attribute) {
  if (auto real = dyn_cast_if_present<FloatAttr>(attribute))
    return real.getValueAsDouble();
  if (auto integer = dyn_cast_if_present<IntegerAttr>(attribute))
    return integer.getValue().roundToDouble(!integer.getType().isInteger(1));
  return std::nullopt;
}

std::optional<int64_t> integerOf(Attribute attribute) {
  auto integer = dyn_cast_if_present<IntegerAttr>(attribute);
  return integer && !integer.getType().isInteger(1) ? integer.getValue().trySExtValue()
                                                    : std::nullopt;
}

std::optional<Shape> sizesOf(Attribute attribute) {
  if (std::optional<int64_t> size = integerOf(attribute))
    return Shape{*size};
  if (auto dense = dyn_cast_if_present<DenseI64ArrayAttr>(attribute))
    return Shape(dense.asArrayRef());
  auto list = dyn_cast_if_present<ArrayAttr>(attribute);
  if (!list)
    return std::nullopt;
  Shape sizes;
  for (Attribute element : list) {
    std::optional<int64_t> size = integerOf(element);
    if (!size)
      return std::nullopt;
    sizes.push_back(*size);
  }
  return sizes;
}

std::string wordOf(Attribute attribute) {
  return StringRef(llvm::formatv("{0}", attribute).str()).trim("@\"").str();
}

bool sameAttribute(Attribute a, Attribute b) {
  if (std::optional<Shape> left = sizesOf(a), right = sizesOf(b); left && right)
    return left == right;
  std::optional<double> left = numberOf(a), right = numberOf(b);
  if (!left || !right)
    return a == b;
  return isF32(a) || isF32(b) ? static_cast<float>(*left) == static_cast<float>(*right)
                              : left == right;
}

Attribute storedForm(OperationName op, StringRef name, Attribute written, int64_t rank) {
  Builder builder(op.getContext());
  if (std::vector<std::string> names = enumNames(op, name); !names.empty()) {
    if (isa<IntegerAttr>(written))
      return written;
    auto found = llvm::find(names, wordOf(written));
    if (found == names.end())
      throw Error(unknownName(name, wordOf(written), names));
    return builder.getI32IntegerAttr(static_cast<int32_t>(found - names.begin()));
  }
  if (std::optional<double> number = numberOf(written);
      number && llvm::is_contained({"eps", "cap", "dot_bound"}, name))
    return builder.getF32FloatAttr(static_cast<float>(*number));
  if (std::optional<int64_t> integer = integerOf(written);
      integer && llvm::is_contained({"axis", "start", "window", "leading", "offset"}, name))
    return builder.getI64IntegerAttr(name == "axis" ? fromStart(*integer, rank) : *integer);

  std::optional<Shape> given = sizesOf(written);
  if (!given || (name != "axes" && name != "order"))
    return written;
  Shape axes;
  // An order that counts from the end leaves the axes before it in place.
  if (name == "order" && llvm::all_of(*given, [](int64_t axis) { return axis < 0; }))
    llvm::append_range(axes, llvm::seq(std::max<int64_t>(0, rank - std::ssize(*given))));
  for (int64_t axis : *given)
    axes.push_back(fromStart(axis, rank));
  return builder.getDenseI64ArrayAttr(axes);
}

bool describesResult(StringRef name) {
  return llvm::is_contained({"shape", "length", "element"}, name);
}

bool countsResultAxes(OperationName op) {
  return llvm::is_contained({BroadcastOp::getOperationName(), IotaOp::getOperationName()},
                            op.getStringRef());
}

Attribute attributeOf(Operation *op, StringRef name) {
  if (name == AllAttributes)
    return op->getAttrDictionary();
  if (Attribute stored = op->getAttr(name); stored || !describesResult(name))
    return stored;
  if (op->getNumResults() == 0)
    return nullptr;
  Builder builder(op);
  RankedTensorType type = typeOf(op->getResult(0));
  if (name == "shape")
    return builder.getDenseI64ArrayAttr(type.getShape());
  if (name == "element")
    return TypeAttr::get(type.getElementType());
  if (isa<TopkOp>(op))
    return builder.getI64IntegerAttr(type.getShape().back());
  auto axis = op->getAttrOfType<IntegerAttr>("axis");
  return axis ? builder.getI64IntegerAttr(type.getDimSize(axis.getInt())) : nullptr;
}

bool hasAttribute(Operation *op, StringRef name, Attribute written) {
  Attribute actual = attributeOf(op, name);
  ValueRange counted =
      countsResultAxes(op->getName()) ? ValueRange(op->getResults()) : op->getOperands();
  int64_t rank = counted.empty() ? 0 : rankOf(counted.front());
  return actual && sameAttribute(actual, storedForm(op->getName(), name, written, rank));
}

} // namespace nc
