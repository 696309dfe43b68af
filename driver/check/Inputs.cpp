#include "driver/check/Inputs.h"

#include "dialect/Attributes.h"
#include "dialect/ir/Verify.h"

#include "llvm/Support/Format.h"
#include "llvm/Support/xxhash.h"

#include <bit>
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

static Elements randomArgument(func::FuncOp entry, unsigned index, Engine engine, const Draw &draw,
                               bool isPositive) {
  Value argument = entry.getArgument(index);
  Type element = typeOf(argument).getElementType();
  auto role = entry.getArgAttrOfType<StringAttr>(index, attr::Role);
  bool isState = role && role == "state", isParameter = role && role == "parameter";
  bool isHyperparameter = role && role == "hyperparameter";
  std::optional<double> given = numberOf(entry.getArgAttr(index, attr::Default));
  Elements elements(sizeOf(argument));
  // An optional weight for each token scales every gradient once more, which would underflow.
  bool keepsScale = given && entry.getArgAttr(index, attr::TimeAxis) && draw.scale < 1;
  auto scale = [&] {
    if (keepsScale)
      return 1.0;
    return draw.mixesScales ? std::pow(draw.scale, std::uniform_real_distribution(-1., 1.)(engine))
                            : draw.scale;
  };

  if (given && !isState && !isParameter &&
      (draw.isOrdinary || (isHyperparameter && !draw.isWild))) {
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
    int64_t reach = draw.isWild ? std::llround(std::clamp(draw.scale, 1., 1e8)) : 1;
    drawIntegers(elements, isPositive ? 1 : -1, 12 * reach, engine);
    if (reach > 1 && !isPositive)
      for (double &x : elements)
        x = engine() % 2 ? x : 0 - x;
  } else if (isState) {
    // Of one sign, as a second moment must be.
    double size = given.value_or(0) != 0 ? *given : 1e-3;
    std::uniform_real_distribution<double> uniform(0.5, 1);
    for (double &x : elements) {
      x = size * uniform(engine);
      x = static_cast<float>(x * scale());
    }
  } else {
    // Weights keep the activations near 1, whichever of their last axes is summed over.
    double size = 1;
    if (isParameter && rankOf(argument) >= 2)
      size = 1 / std::sqrt(*llvm::min_element(shapeOf(argument).take_back(2)));
    std::normal_distribution<float> normal(0, static_cast<float>(size));
    for (double &x : elements) {
      x = isPositive ? std::abs(normal(engine)) : normal(engine);
      x = static_cast<float>((draw.mean + x * scale()) * (draw.negates && !isPositive ? -1 : 1));
    }
  }
  if (element.isBF16())
    for (double &x : elements)
      x = std::bit_cast<float>(std::bit_cast<uint32_t>(static_cast<float>(x)) & 0xffff0000);
  return elements;
}

std::vector<Elements> randomArguments(func::FuncOp entry, uint64_t seed, const Draw &draw,
                                      const llvm::BitVector &positive) {
  // Only a draw and its negation have one name, and so share their numbers.
  if (!draw.isOrdinary)
    seed += llvm::xxh3_64bits(draw.name());
  std::vector<Elements> arguments;
  for (unsigned i : llvm::seq(entry.getNumArguments()))
    arguments.push_back(randomArgument(
        entry, i, Engine(llvm::xxh3_64bits(argumentName(entry, i)) + seed), draw, positive[i]));
  return arguments;
}

std::string Draw::name() const {
  std::string text;
  llvm::raw_string_ostream out(text);
  if (mixesScales)
    out << llvm::format("scales from %g to %g", 1 / scale, scale);
  else
    out << llvm::format("scale %g", scale);
  if (mean != 0)
    out << llvm::format(" around %g", mean);
  return text;
}

static bool hasInputWithDefault(func::FuncOp entry) {
  return llvm::any_of(llvm::seq(entry.getNumArguments()), [&](unsigned i) {
    auto role = entry.getArgAttrOfType<StringAttr>(i, attr::Role);
    return entry.getArgAttr(i, attr::Default) && (!role || role == "input");
  });
}

std::vector<Draw> drawsForCode(func::FuncOp entry, bool isCheap) {
  std::vector<Draw> draws{{.isOrdinary = true}};
  if (hasInputWithDefault(entry))
    draws.emplace_back();
  // Without an f32 argument there is nothing to scale.
  if (llvm::none_of(entry.getArguments(),
                    [](Value argument) { return typeOf(argument).getElementType().isF32(); }))
    return draws;
  for (double scale : {1e-5, 1e2})
    draws.push_back({.scale = scale});
  if (isCheap)
    for (double scale : {1e-2, 1e1, 1e4})
      draws.push_back({.scale = scale});
  return draws;
}

std::vector<Draw> drawsForRules(ArrayRef<double> constants) {
  std::vector<Draw> draws{{.isOrdinary = true}};
  SmallVector<double> scales{1, 0, 1e-8, 1e-5, 1e-2, 1e1, 1e2, 1e4, 1e6};
  // Where the scales above do not reach it, a clamp or an epsilon shows near its own size.
  for (double constant : constants)
    if (double size = std::abs(constant); (size > 1e5 || size < 1e-9) && size > 1e-37)
      scales.push_back(std::min(16 * size, 5e37));
  for (double scale : scales)
    for (bool negates : {false, true})
      // The few elements of a small argument may all have one sign.
      if (!negates || scale >= 1e2)
        draws.push_back({.scale = scale, .negates = negates, .isWild = true});
  // A variance from the mean of the squares cancels only far from zero.
  draws.push_back({.mean = 1e3});
  // A quotient is large only where its operands differ in scale.
  draws.push_back({.scale = 1e6, .mixesScales = true});
  return draws;
}

} // namespace nc
