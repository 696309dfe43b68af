// cvt, between every pair of types.
#include "test/ptxsim/isa/Decoder.h"

namespace ptxsim {
namespace {

struct Conversion {
  Type to, from;
  Rounding rounding = Rounding::Nearest;
  bool toWhole = false, flush = false, saturate = false, finite = false, relu = false;

  uint64_t largest() const { return ~uint64_t{0} >> (64 - to.bits + to.isSigned()); }
  uint64_t smallest() const { return to.isSigned() ? ~largest() : 0; }

  uint64_t clamp(uint64_t value) const {
    if (from.isSigned() && value >> 63)
      return std::max<int64_t>(value, smallest());
    return std::min(value, largest());
  }

  double fromInteger(uint64_t value) const {
    bool negative = from.isSigned() && value >> 63;
    uint64_t magnitude = negative ? -value : value;
    // Folding the bits that a double cannot hold into one keeps a second rounding right.
    if (magnitude >> 53 && to.format != F64)
      magnitude = (magnitude & ~uint64_t{2047}) | (magnitude & 2047 ? 2048 : 0);
    return negative ? -static_cast<double>(magnitude) : static_cast<double>(magnitude);
  }

  uint64_t toInteger(double value) const {
    if (std::isnan(value))
      return from.bits == 64 || to.bits == 64 ? extend(uint64_t{1} << (to.bits - 1), to) : 0;
    if (value >= powerOfTwo(to.bits - to.isSigned()))
      return largest();
    if (value <= static_cast<double>(static_cast<int64_t>(smallest())))
      return smallest();
    return value < 0 ? static_cast<int64_t>(value) : static_cast<uint64_t>(value);
  }

  /// One element, also of a pair.
  uint64_t operator()(uint64_t bits) const {
    if (!from.isFloat() && !to.isFloat())
      return clamp(extend(bits, from));
    double value = !from.isFloat()      ? fromInteger(extend(bits, from))
                   : from.format == F64 ? std::bit_cast<double>(bits)
                                        : decodeFloat(from.format, bits);
    if (flush && from.format == F32)
      value = flushSubnormal(value);
    if (toWhole)
      value = roundToInteger(value, rounding);
    if (!to.isFloat())
      return toInteger(value);
    value = saturate ? ptxsim::saturate(value) : relu && value <= 0 ? 0 : value;
    if (to.format == F64)
      return std::bit_cast<uint64_t>(value);
    uint32_t result = encodeFloat(to.format, value, rounding, finite);
    if (flush && to.format == F32)
      return toLane(flushSubnormal(fromLane<float>(result)));
    return to.format == Tf32 ? result << 13 : result;
  }
};

ActionPtr resize(Type to, Type from, Reg result, Reg a) {
  auto convert = [=](uint64_t bits) { return extend(extend(bits, from), to); };
  auto narrow = [=](uint64_t bits) -> uint32_t { return convert(bits); };
  if (result.bits == 64)
    return a.bits == 64 ? lanewise<uint64_t>(convert, result, a)
                        : lanewise<uint32_t>(convert, result, a);
  return a.bits == 64 ? lanewise<uint64_t>(narrow, result, a)
                      : lanewise<uint32_t>(narrow, result, a);
}

/// The conversions that kernels spend their time in.
ActionPtr common(const Conversion &c, Reg result, Reg a, Reg b) {
  if (!c.to.isFloat() && !c.from.isFloat() && !c.saturate)
    return resize(c.to, c.from, result, a);
  if (c.rounding != Rounding::Nearest || c.toWhole || c.flush || c.saturate || c.finite || c.relu ||
      a.bits == 64 || result.bits == 64)
    return nullptr;
  if (c.from.format == F32 && c.to.format == Bf16 && b)
    return lanewise<float, float>(
        [](float high, float low) { return toBf16(high) << 16 | toBf16(low); }, result, a, b);
  if (c.from.format == F32 && c.to.format == Bf16)
    return lanewise<float>([](float x) { return toBf16(x); }, result, a);
  if (c.from.format == Bf16 && c.to.format == F32)
    return lanewise<uint32_t>([](uint32_t x) { return fromBf16(x); }, result, a);
  if (c.from.isSigned() && c.from.bits == 32 && c.to.format == F32)
    return lanewise<int32_t>([](int32_t x) { return static_cast<float>(x); }, result, a);
  return nullptr;
}

} // namespace

ActionPtr decodeConvert(Decoder &d) {
  if (d.mnemonic != "cvt")
    return nullptr;
  Conversion c{d.type(), d.type()};
  int whole = d.choose({"rni", "rzi", "rmi", "rpi"});
  int rounding = whole >= 0 ? whole : d.choose({"rn", "rz", "rm", "rp", "rna"});
  c.rounding = static_cast<Rounding>(std::max(rounding, 0));
  c.toWhole = whole >= 0;
  c.flush = d.take("ftz");
  c.saturate = d.take("sat");
  c.finite = d.take("satfinite");
  c.relu = d.take("relu");
  if (c.from.isFloat() && !c.to.isFloat() && !c.toWhole)
    d.refuse("needs a rounding such as .rzi");
  if (c.to.format.bits() == 8 && !(c.to.pair && c.finite && rounding == 0))
    d.refuse("FP8 is made in pairs, with .rn.satfinite");
  if (c.to.format == F64 && !c.from.isFloat() && c.from.bits == 64 && rounding > 0)
    d.refuse("this rounding is not simulated here");

  Reg result = d.result(c.to, true), a = d.place(d.next(), c.from, true);
  Reg b = c.to.pair && !c.from.pair ? d.source(c.from) : Reg{};
  if (ActionPtr action = common(c, result, a, b))
    return action;
  return act([=](Warp &warp, Mask lanes) {
    forLanes(lanes, [&](unsigned lane) {
      uint64_t x = warp.value(a, lane);
      // Of two operands, the first makes the upper half.
      if (b)
        x = c(x) << c.to.bits / 2 | c(warp.value(b, lane));
      else
        x = c.to.pair ? c(x >> c.from.bits / 2) << c.to.bits / 2 | c(x) : c(x);
      warp.setValue(result, lane, x);
    });
  });
}

} // namespace ptxsim
