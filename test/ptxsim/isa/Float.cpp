// Floating-point arithmetic.
#include "test/ptxsim/isa/Decoder.h"

#include <cfenv>
#include <numbers>

namespace ptxsim {
namespace {

struct Options {
  Rounding rounding = Rounding::Nearest;
  bool flush = false, saturate = false, relu = false;
};

/// The device has one NaN, which code that rounds by adding to the bits must survive.
float canonical(float value) { return value != value ? std::bit_cast<float>(0x7FFFFFFF) : value; }

template <typename T> using Scalar = T (*)(T, T, T);

template <typename T> T evaluate(Scalar<T> f, Rounding rounding, T a, T b, T c) {
  constexpr int Modes[] = {FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};
  if (rounding == Rounding::Nearest)
    return f(a, b, c);
  // The volatile accesses pin the arithmetic between the two changes of mode.
  volatile T x = a, y = b, z = c;
  std::fesetround(Modes[static_cast<int>(rounding)]);
  volatile T result = f(x, y, z);
  std::fesetround(FE_TONEAREST);
  return result;
}

using Operands = std::array<Reg, 4>;

ActionPtr anySingle(Scalar<float> f, Options options, Operands r) {
  auto one = [=](float a, float b, float c) {
    auto flush = [&](float x) { return options.flush ? flushSubnormal(x) : x; };
    float result = flush(evaluate(f, options.rounding, flush(a), flush(b), flush(c)));
    return options.saturate ? saturate(result) : canonical(result);
  };
  return lanewise<float, float, float>(one, r[0], r[1], r[2], r[3]);
}

ActionPtr anyDouble(Scalar<double> f, Options options, Operands r) {
  auto one = [=](double a, double b, double c) { return evaluate(f, options.rounding, a, b, c); };
  return lanewise<double, double, double>(one, r[0], r[1], r[2], r[3]);
}

ActionPtr anyHalf(Scalar<double> f, Type type, Options options, Operands r) {
  Format format = type.format;
  auto flush = [=](uint32_t bits) {
    return options.flush && !((bits & 0x7FFF) >> format.mantissaBits) ? bits & 0x8000 : bits;
  };
  auto half = [=](uint32_t a, uint32_t b, uint32_t c) {
    double value = f(decodeFloat(format, flush(a)), decodeFloat(format, flush(b)),
                     decodeFloat(format, flush(c)));
    value = options.saturate ? saturate(value) : options.relu && value < 0 ? 0 : value;
    return flush(encodeFloat(format, value));
  };
  auto one = [=](uint32_t a, uint32_t b, uint32_t c) {
    return half(a, b, c) | (type.pair ? half(a >> 16, b >> 16, c >> 16) << 16 : 0);
  };
  return lanewise<uint32_t, uint32_t, uint32_t>(one, r[0], r[1], r[2], r[3]);
}

/// `F` takes three floats or doubles, of which the instruction has `count`.
template <typename F> ActionPtr arithmetic(Decoder &d, Type type, Options options, int count, F) {
  Reg result = d.result(type), a = d.source(type), b = count > 1 ? d.source(type) : a,
      c = count > 2 ? d.source(type) : a;
  Scalar<double> wide = [](double x, double y, double z) -> double { return F{}(x, y, z); };
  if (type.format == F64)
    return anyDouble(wide, options, {result, a, b, c});
  if (type.format != F32)
    return anyHalf(wide, type, options, {result, a, b, c});
  if (options.rounding != Rounding::Nearest || options.saturate)
    return anySingle([](float x, float y, float z) -> float { return F{}(x, y, z); }, options,
                     {result, a, b, c});
  if (options.flush)
    return lanewise<float, float, float>(
        [](float x, float y, float z) {
          return canonical(
              flushSubnormal(F{}(flushSubnormal(x), flushSubnormal(y), flushSubnormal(z))));
        },
        result, a, b, c);
  return lanewise<float, float, float>(
      [](float x, float y, float z) { return canonical(F{}(x, y, z)); }, result, a, b, c);
}

/// Within the two units in the last place that ex2.approx promises, in a form that vectorizes.
float approximateExp2(float x) {
  float bounded = x > -160 ? std::min(x, 130.f) : -160, whole = std::nearbyint(bounded);
  float t = (bounded - whole) * std::numbers::ln2_v<float>, sum = 1.f / 5040;
  for (float coefficient : {1.f / 720, 1.f / 120, 1.f / 24, 1.f / 6, 0.5f, 1.f, 1.f})
    sum = sum * t + coefficient;
  auto scale = [](int exponent) { return std::bit_cast<float>((exponent + 127) << 23); };
  int exponent = static_cast<int>(whole);
  return x != x ? x : sum * scale(exponent / 2) * scale(exponent - exponent / 2);
}

/// The hardware first scales the angle to turns in single precision, so large angles lose digits.
double reducedAngle(float x) {
  return 2 * std::numbers::pi * (x * (std::numbers::inv_pi_v<float> / 2));
}

ActionPtr decodeApproximate(Decoder &d, Type type, Options options) {
  std::string_view name = d.mnemonic;
  auto unary = [&]<typename F>(F) {
    d.expect("approx");
    return arithmetic(d, type, options, 1, []<typename T>(T a, T, T) -> T { return F{}(a); });
  };
  if (name == "ex2")
    return unary([](float a) { return approximateExp2(a); });
  if (name == "lg2")
    return unary([](float a) { return std::log2(a); });
  if (name == "rsqrt")
    return unary([](double a) { return 1 / std::sqrt(a); });
  if (name == "sin")
    return unary([](float a) { return std::sin(reducedAngle(a)); });
  if (name == "cos")
    return unary([](float a) { return std::cos(reducedAngle(a)); });
  // Only 11 bits are promised, so only those are given.
  if (name == "tanh")
    return unary([](float a) { return decodeFloat(Tf32, encodeFloat(Tf32, std::tanh(a))); });
  return nullptr;
}

/// Ignores one NaN, and puts -0 below +0.
template <bool Max, typename T> T extreme(T a, T b) {
  if (a == b)
    return fromLane<T>(Max ? toLane(a) & toLane(b) : toLane(a) | toLane(b));
  return (Max ? a > b : a < b) || std::isnan(b) ? a : b;
}

template <bool Max> ActionPtr decodeExtreme(Decoder &d, Type type, Options options) {
  if (!d.take("NaN"))
    return arithmetic(d, type, options, 2, [](auto a, auto b, auto) { return extreme<Max>(a, b); });
  d.requireTarget(80);
  return arithmetic(d, type, options, 2, [](auto a, auto b, auto) {
    return std::isunordered(a, b) ? a + b : extreme<Max>(a, b);
  });
}

ActionPtr testClass(Decoder &d, Type type) {
  int which = d.chooseOne({"finite", "infinite", "number", "notanumber", "normal", "subnormal"});
  Reg result = d.result(Predicate), a = d.source(type);
  return act([=](Warp &warp, Mask lanes) {
    forLanes(lanes, [&](unsigned lane) {
      int kind = type.bits == 64 ? std::fpclassify(get<double>(warp, a, lane))
                                 : std::fpclassify(get<float>(warp, a, lane));
      bool is[] = {kind != FP_NAN && kind != FP_INFINITE,
                   kind == FP_INFINITE,
                   kind != FP_NAN,
                   kind == FP_NAN,
                   kind == FP_NORMAL || kind == FP_ZERO,
                   kind == FP_SUBNORMAL};
      warp.setPredicate(result, 1u << lane, is[which] ? AllLanes : 0);
    });
  });
}

} // namespace

ActionPtr decodeFloat(Decoder &d, Type type) {
  std::string_view name = d.mnemonic;
  if (type.format == Tf32 || type.format.bits() == 8)
    return nullptr;
  if (name == "testp")
    return testClass(d, type);
  Options options{.flush = d.take("ftz")};
  if (name == "neg")
    return arithmetic(d, type, options, 1, [](auto a, auto, auto) { return -a; });
  if (name == "abs")
    return arithmetic(d, type, options, 1, [](auto a, auto, auto) { return std::fabs(a); });
  if (name == "copysign")
    return arithmetic(d, type, options, 2,
                      [](auto a, auto b, auto) { return std::copysign(b, a); });
  if (name == "min")
    return decodeExtreme<false>(d, type, options);
  if (name == "max")
    return decodeExtreme<true>(d, type, options);
  if (ActionPtr action = decodeApproximate(d, type, options))
    return action;

  bool half = type.format.bits() == 16;
  int rounding = half ? d.choose({"rn"}) : d.choose({"rn", "rz", "rm", "rp"});
  options.rounding = static_cast<Rounding>(std::max(rounding, 0));
  if (name == "div" && rounding < 0 && d.chooseOne({"full", "approx"}))
    return arithmetic(d, type, options, 2,
                      []<typename T>(T a, T b, T) -> T { return a * flushSubnormal(1 / b); });
  if (name == "div")
    return arithmetic(d, type, options, 2, [](auto a, auto b, auto) { return a / b; });
  if ((name == "rcp" || name == "sqrt") && rounding < 0)
    d.expect("approx");
  if (name == "rcp")
    return arithmetic(d, type, options, 1, [](auto a, auto, auto) { return 1 / a; });
  if (name == "sqrt")
    return arithmetic(d, type, options, 1, [](auto a, auto, auto) { return std::sqrt(a); });

  options.saturate = d.take("sat");
  if (name == "fma" || name == "mad") {
    options.relu = half && d.take("relu");
    d.instruction.role = Role::Multiply;
    return arithmetic(d, type, options, 3,
                      [](auto a, auto b, auto c) { return std::fma(a, b, c); });
  }
  if (type.format == Bf16)
    d.requireTarget(90);
  if (name == "add")
    return arithmetic(d, type, options, 2, [](auto a, auto b, auto) { return a + b; });
  if (name == "sub")
    return arithmetic(d, type, options, 2, [](auto a, auto b, auto) { return a - b; });
  if (name == "mul")
    return arithmetic(d, type, options, 2, [](auto a, auto b, auto) { return a * b; });
  return nullptr;
}

} // namespace ptxsim
