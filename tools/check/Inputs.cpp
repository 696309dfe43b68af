#include "tools/check/Inputs.h"

#include "dialect/Attributes.h"
#include "dialect/Verify.h"

#include "llvm/Support/xxhash.h"

#include <random>

using namespace mlir;

namespace nc {

using Engine = std::mt19937_64;

static std::optional<double> numberOf(Attribute attribute) {
  if (auto real = dyn_cast_if_present<FloatAttr>(attribute))
    return real.getValueAsDouble();
  if (auto flag = dyn_cast_if_present<BoolAttr>(attribute))
    return flag.getValue();
  if (auto integer = dyn_cast_if_present<IntegerAttr>(attribute))
    return integer.getInt();
  return std::nullopt;
}

/// Negative ids usually mean "ignore", so they stay rare however far the range reaches.
static void drawIntegers(Elements &elements, int64_t low, int64_t high, Engine &engine) {
  low = std::max<int64_t>(low, INT32_MIN);
  high = std::min<int64_t>(high - 1, INT32_MAX);
  bool hasBothSigns = low < 0 && high >= 0;
  std::uniform_int_distribution<int64_t> uniform(hasBothSigns ? 0 : low, high);
  for (double &x : elements)
    x = hasBothSigns && engine() % 8 == 0 ? -1 : static_cast<double>(uniform(engine));
}

static Elements randomArgument(func::FuncOp entry, unsigned index, Engine engine, Signs signs) {
  Value argument = entry.getArgument(index);
  Type element = typeOf(argument).getElementType();
  auto role = entry.getArgAttrOfType<StringAttr>(index, attr::Role);
  bool isState = role && role == "state", isParameter = role && role == "parameter";
  std::optional<double> given = numberOf(entry.getArgAttr(index, attr::Default));
  Elements elements(sizeOf(argument));

  if (given && !isState && !isParameter) {
    llvm::fill(elements, element.isF32() ? static_cast<float>(*given) : *given);
  } else if (element.isInteger(1)) {
    drawIntegers(elements, 0, 2, engine);
  } else if (auto range = entry.getArgAttrOfType<DenseI64ArrayAttr>(index, attr::Range);
             range && !isState) {
    drawIntegers(elements, range[0], range[1], engine);
  } else if (element.isInteger() && isState) {
    // A counter, a few steps on: at its start a warm-up's rate may be zero and hide the update.
    int64_t low = range ? range[0] : INT32_MIN, last = range ? range[1] - 1 : INT32_MAX;
    auto start = static_cast<int64_t>(given.value_or(0));
    drawIntegers(elements, std::clamp(start + 1, low, last), std::clamp(start + 8, low, last) + 1,
                 engine);
  } else if (element.isInteger()) {
    drawIntegers(elements, signs == Signs::Mixed ? -1 : 1, 12, engine);
  } else if (isState) {
    // Of one sign, as a second moment must be.
    double scale = given.value_or(0) != 0 ? *given : 1e-3;
    std::uniform_real_distribution<double> uniform(0.5, 1);
    for (double &x : elements)
      x = static_cast<float>(scale * uniform(engine));
  } else {
    // Weights keep the activations near 1, whichever of their last axes is summed over.
    double scale = 1;
    if (isParameter && rankOf(argument) >= 2)
      scale = 1 / std::sqrt(*llvm::min_element(shapeOf(argument).take_back(2)));
    std::normal_distribution<float> normal(0, static_cast<float>(scale));
    for (double &x : elements)
      x = signs == Signs::Mixed ? normal(engine) : std::abs(normal(engine));
  }
  return elements;
}

std::vector<Elements> randomArguments(func::FuncOp entry, uint64_t seed, Signs signs) {
  std::vector<Elements> arguments;
  for (unsigned i : llvm::seq(entry.getNumArguments()))
    arguments.push_back(
        randomArgument(entry, i, Engine(llvm::xxh3_64bits(argumentName(entry, i)) + seed), signs));
  return arguments;
}

} // namespace nc
