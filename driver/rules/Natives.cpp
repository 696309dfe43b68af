#include "driver/rules/Natives.h"

#include "driver/rules/Draft.h"
#include "driver/rules/OpAttributes.h"

#include "llvm/Support/CheckedArithmetic.h"

#include <cmath>

using namespace mlir;

namespace nc {

struct NativeCall {
  Value value(size_t index) const { return std::get<Value>(arguments[index]); }
  Attribute attribute(size_t index) const { return std::get<Attribute>(arguments[index]); }
  std::optional<double> number(size_t index) const { return numberOf(attribute(index)); }
  std::optional<int64_t> integer(size_t index) const { return integerOf(attribute(index)); }

  /// An axis of the first argument, or its end. A negative one counts from there.
  std::optional<int64_t> axis(size_t index) const {
    std::optional<int64_t> given = integer(index);
    int64_t rank = rankOf(value(0));
    if (!given || *given < -rank || *given > rank)
      return std::nullopt;
    return *given < 0 ? *given + rank : *given;
  }

  bool give(Entity entity) {
    result = std::move(entity);
    return true;
  }
  bool giveInteger(int64_t integer) { return give(Attribute(builder.getI64IntegerAttr(integer))); }
  bool giveReal(double real) {
    return std::isfinite(real) && give(Attribute(builder.getF64FloatAttr(real)));
  }
  bool giveSizes(ArrayRef<int64_t> sizes) {
    return give(Attribute(builder.getDenseI64ArrayAttr(sizes)));
  }

  Builder builder;
  Draft *draft;
  SmallVector<Entity, 3> arguments;
  Entity result;
};

namespace {

//===--- Values ---===//

bool hasOneUse(NativeCall &call) { return call.value(0).hasOneUse(); }

bool isConstant(NativeCall &call) {
  std::optional<double> wanted = call.number(1);
  if (wanted && typeOf(call.value(0)).getElementType().isF32())
    wanted = static_cast<float>(*wanted);
  return wanted && constantOf(call.value(0)) == wanted;
}

bool constantValue(NativeCall &call) {
  std::optional<double> number = constantOf(call.value(0));
  if (!number)
    return false;
  Type element = typeOf(call.value(0)).getElementType();
  if (element.isF32())
    return call.give(Attribute(FloatAttr::get(element, *number)));
  return call.give(Attribute(IntegerAttr::get(element, static_cast<int64_t>(*number))));
}

bool hasElement(NativeCall &call) {
  return call.attribute(1) == TypeAttr::get(typeOf(call.value(0)).getElementType());
}

bool storesAttribute(NativeCall &call) {
  return std::get<Operation *>(call.arguments[0])->getAttr(wordOf(call.attribute(1))) != nullptr;
}

//===--- Shapes ---===//

bool hasRank(NativeCall &call) {
  return call.number(1) == static_cast<double>(rankOf(call.value(0)));
}

bool hasShape(NativeCall &call) {
  std::optional<Shape> wanted = sizesOf(call.attribute(1));
  return wanted && llvm::equal(*wanted, shapeOf(call.value(0)), [](int64_t given, int64_t size) {
           return given == -1 || given == size;
         });
}

bool sameShape(NativeCall &call) { return shapeOf(call.value(0)) == shapeOf(call.value(1)); }
bool rank(NativeCall &call) { return call.giveInteger(rankOf(call.value(0))); }
bool shape(NativeCall &call) { return call.giveSizes(shapeOf(call.value(0))); }

bool dim(NativeCall &call) {
  std::optional<int64_t> axis = call.axis(1);
  return axis && *axis < rankOf(call.value(0)) && call.giveInteger(shapeOf(call.value(0))[*axis]);
}

bool dims(NativeCall &call) {
  std::optional<int64_t> from = call.axis(1), to = call.axis(2);
  return from && to && *from <= *to &&
         call.giveSizes(shapeOf(call.value(0)).slice(*from, *to - *from));
}

bool axes(NativeCall &call) {
  std::optional<int64_t> from = call.axis(1), to = call.axis(2);
  return from && to && *from <= *to && call.giveSizes(llvm::to_vector(llvm::seq(*from, *to)));
}

bool join(NativeCall &call) {
  std::optional<Shape> front = sizesOf(call.attribute(0)), back = sizesOf(call.attribute(1));
  return front && back && call.giveSizes(llvm::to_vector(llvm::concat<int64_t>(*front, *back)));
}

//===--- Numbers ---===//

std::optional<int64_t> exactQuotient(int64_t a, int64_t b) {
  if (b == -1)
    return llvm::checkedSub<int64_t>(0, a);
  return b != 0 && a % b == 0 ? std::optional(a / b) : std::nullopt;
}

/// Two integers give an integer, and anything else a real number.
template <std::optional<int64_t> (*OfIntegers)(int64_t, int64_t), typename OfReals>
bool arithmetic(NativeCall &call) {
  if (std::optional<int64_t> a = call.integer(0), b = call.integer(1); a && b) {
    std::optional<int64_t> result = OfIntegers(*a, *b);
    return result && call.giveInteger(*result);
  }
  std::optional<double> a = call.number(0), b = call.number(1);
  return a && b && call.giveReal(OfReals()(*a, *b));
}

bool squareRoot(NativeCall &call) {
  std::optional<double> number = call.number(0);
  return number && call.giveReal(std::sqrt(*number));
}

bool equal(NativeCall &call) { return sameAttribute(call.attribute(0), call.attribute(1)); }

bool less(NativeCall &call) {
  std::optional<double> a = call.number(0), b = call.number(1);
  return a && b && *a < *b;
}

//===--- Rewrites ---===//

bool splat(NativeCall &call) {
  std::optional<double> number = call.number(1);
  return number && call.give(call.draft->splat(call.value(0), *number));
}

template <unsigned Index> bool scoreArgument(NativeCall &call) {
  return call.give(call.draft->scoreArgument(Index));
}

bool scoreOf(NativeCall &call) {
  return call.give(
      call.draft->applyRegion(std::get<Operation *>(call.arguments[0]), call.value(1)));
}

constexpr auto Natives = std::to_array<Native>({
    {false, "HasOneUse", "V", "", hasOneUse},
    {false, "IsConstant", "VA", "", isConstant},
    {false, "ConstantValue", "V", "A", constantValue},
    {false, "HasElement", "VA", "", hasElement},
    {false, "HasAttribute", "OA", "", storesAttribute},
    {false, "HasRank", "VA", "", hasRank},
    {false, "HasShape", "VA", "", hasShape},
    {false, "SameShape", "VV", "", sameShape},
    {false, "Rank", "V", "A", rank},
    {false, "Shape", "V", "A", shape},
    {false, "Dim", "VA", "A", dim},
    {false, "Dims", "VAA", "A", dims},
    {false, "Axes", "VAA", "A", axes},
    {false, "Join", "AA", "A", join},
    {false, "Add", "AA", "A", arithmetic<llvm::checkedAdd<int64_t>, std::plus<>>},
    {false, "Sub", "AA", "A", arithmetic<llvm::checkedSub<int64_t>, std::minus<>>},
    {false, "Mul", "AA", "A", arithmetic<llvm::checkedMul<int64_t>, std::multiplies<>>},
    {false, "Div", "AA", "A", arithmetic<exactQuotient, std::divides<>>},
    {false, "Sqrt", "A", "A", squareRoot},
    {false, "Equal", "AA", "", equal},
    {false, "Less", "AA", "", less},
    {true, "Splat", "VA", "V", splat},
    {true, "Dot", "", "V", scoreArgument<0>},
    {true, "Head", "", "V", scoreArgument<1>},
    {true, "QueryPosition", "", "V", scoreArgument<2>},
    {true, "KeyPosition", "", "V", scoreArgument<3>},
    {true, "ScoreOf", "OV", "V", scoreOf},
});

} // namespace

ArrayRef<Native> natives() { return Natives; }

std::optional<Entity> Native::evaluate(Operation *call, const Bindings &bindings, Draft *draft) {
  NativeCall state{Builder(call), draft};
  for (Value variable : call->getOperands())
    if (!exists(state.arguments.emplace_back(bindings.get(variable))))
      return std::nullopt;
  // Reading the file has shown that there is one, with these arguments.
  StringRef name = call->getAttrOfType<StringAttr>("name");
  const Native *native = llvm::find_if(Natives, [&](const Native &n) { return n.name == name; });
  return native->run(state) ? std::optional(state.result) : std::nullopt;
}

std::string declareNatives(const llvm::StringSet<> &taken) {
  auto typeName = [](char letter) {
    return letter == 'V' ? "Value" : letter == 'O' ? "Op" : "Attr";
  };
  std::string text;
  for (const Native &native : natives()) {
    if (taken.contains(native.name))
      continue;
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
