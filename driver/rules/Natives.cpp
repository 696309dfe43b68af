#include "driver/rules/Natives.h"

#include "dialect/ir/Build.h"

using namespace mlir;

namespace nc {
namespace {

using Arguments = ArrayRef<PDLValue>;

Value valueAt(Arguments arguments, size_t index) { return arguments[index].cast<Value>(); }

std::optional<double> numberAt(Arguments arguments, size_t index) {
  auto attribute = arguments[index].cast<Attribute>();
  if (auto real = dyn_cast<FloatAttr>(attribute))
    return real.getValueAsDouble();
  if (auto integer = dyn_cast<IntegerAttr>(attribute))
    return integer.getValue().roundToDouble(!integer.getType().isInteger(1));
  return std::nullopt;
}

/// Sees through the broadcasts that a hand-written model may put a scalar behind.
std::optional<double> constantOf(Value value) {
  while (auto broadcast = value.getDefiningOp<BroadcastOp>())
    value = broadcast.getInput();
  return splatValue(value);
}

bool hasOneUse(PatternRewriter &, PDLResultList &, Arguments arguments) {
  return valueAt(arguments, 0).hasOneUse();
}

bool isConstant(PatternRewriter &, PDLResultList &, Arguments arguments) {
  Value value = valueAt(arguments, 0);
  std::optional<double> wanted = numberAt(arguments, 1);
  if (wanted && typeOf(value).getElementType().isF32())
    wanted = static_cast<float>(*wanted);
  return wanted && constantOf(value) == wanted;
}

bool constantValue(PatternRewriter &rewriter, PDLResultList &results, Arguments arguments) {
  Value value = valueAt(arguments, 0);
  std::optional<double> number = constantOf(value);
  if (!number)
    return false;
  Type element = typeOf(value).getElementType();
  if (element.isF32())
    results.push_back(Attribute(rewriter.getFloatAttr(element, *number)));
  else
    results.push_back(Attribute(rewriter.getIntegerAttr(element, static_cast<int64_t>(*number))));
  return true;
}

bool hasRank(PatternRewriter &, PDLResultList &, Arguments arguments) {
  return numberAt(arguments, 1) == static_cast<double>(rankOf(valueAt(arguments, 0)));
}

bool hasShape(PatternRewriter &, PDLResultList &, Arguments arguments) {
  ArrayRef<int64_t> shape = shapeOf(valueAt(arguments, 0));
  auto wanted = dyn_cast<ArrayAttr>(arguments[1].cast<Attribute>());
  return wanted && wanted.size() == shape.size() &&
         llvm::all_of(llvm::zip(wanted, shape), [](auto pair) {
           auto size = dyn_cast<IntegerAttr>(std::get<0>(pair));
           std::optional<int64_t> number = size ? size.getValue().trySExtValue() : std::nullopt;
           return number == -1 || number == std::get<1>(pair);
         });
}

bool sameShape(PatternRewriter &, PDLResultList &, Arguments arguments) {
  return shapeOf(valueAt(arguments, 0)) == shapeOf(valueAt(arguments, 1));
}

bool splat(PatternRewriter &rewriter, PDLResultList &results, Arguments arguments) {
  std::optional<double> number = numberAt(arguments, 1);
  Build build(rewriter, rewriter.getInsertionPoint()->getLoc());
  results.push_back(build.like(valueAt(arguments, 0), number.value_or(0)));
  return number.has_value();
}

constexpr std::array<Native, 7> Natives = {{
    {false, "HasOneUse", "V", "", hasOneUse},
    {false, "IsConstant", "VA", "", isConstant},
    {false, "ConstantValue", "V", "A", constantValue},
    {false, "HasRank", "VA", "", hasRank},
    {false, "HasShape", "VA", "", hasShape},
    {false, "SameShape", "VV", "", sameShape},
    {true, "Splat", "VA", "V", splat},
}};

} // namespace

ArrayRef<Native> natives() { return Natives; }

std::string declareNatives() {
  auto typeName = [](char letter) { return letter == 'V' ? "Value" : "Attr"; };
  std::string text;
  for (const Native &native : natives()) {
    text += (native.isRewrite ? "Rewrite " : "Constraint ") + native.name.str() + "(";
    for (auto [index, letter] : llvm::enumerate(native.arguments))
      text += llvm::formatv("{0}arg{1}: {2}", index ? ", " : "", index, typeName(letter));
    text += native.results.empty()
                ? ");\n"
                : llvm::formatv(") -> {0};\n", typeName(native.results[0])).str();
  }
  return text;
}

} // namespace nc
