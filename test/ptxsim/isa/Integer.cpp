// Integer arithmetic, and logic on bits and predicates.
#include "test/ptxsim/isa/Decoder.h"

namespace ptxsim {
namespace {

__extension__ using Int128 = __int128;
__extension__ using UInt128 = unsigned __int128;

/// Holds the whole product of two T.
template <typename T>
using Wide = std::conditional_t<
    sizeof(T) == 8, std::conditional_t<std::is_signed_v<T>, Int128, UInt128>,
    std::conditional_t<sizeof(T) == 4, std::conditional_t<std::is_signed_v<T>, int64_t, uint64_t>,
                       std::conditional_t<std::is_signed_v<T>, int32_t, uint32_t>>>;

/// For operations whose low bits depend on neither the sign nor the bits above them. `f` takes
/// three operands, of which the instruction has `count`.
template <typename F> ActionPtr wrapping(Decoder &d, Type type, int count, F f) {
  Reg result = d.result(type), a = d.source(type), b = count > 1 ? d.source(type) : a,
      c = count > 2 ? d.source(type) : a;
  if (type.bits == 1)
    return act([=](Warp &warp, Mask lanes) {
      warp.setPredicate(result, lanes, f(warp.predicate(a), warp.predicate(b), Mask{}));
    });
  return type.bits == 64 ? lanewise<uint64_t, uint64_t, uint64_t>(f, result, a, b, c)
                         : lanewise<uint32_t, uint32_t, uint32_t>(f, result, a, b, c);
}

template <typename F> ActionPtr binary(Decoder &d, Type type, F f) {
  Reg result = d.result(type), a = d.source(type), b = d.source(type);
  return withInteger(d, type, [&]<typename T>(T) {
    return lanewise<T, T>([f](T x, T y) { return static_cast<T>(f(x, y)); }, result, a, b);
  });
}

/// For what is rare: `f` gets up to four operands, extended to 64 bits, one lane at a time.
using Scalar = uint64_t (*)(const uint64_t *operands, Type type, unsigned mode);
ActionPtr scalar(Decoder &d, Type resultType, std::vector<Type> types, Scalar f,
                 unsigned mode = 0) {
  Reg result = d.result(resultType);
  std::vector<Reg> sources;
  for (Type type : types)
    sources.push_back(d.source(type));
  return act([=](Warp &warp, Mask lanes) {
    forLanes(lanes, [&](unsigned lane) {
      uint64_t operands[4];
      for (size_t i = 0; i < sources.size(); ++i)
        operands[i] = extend(warp.value(sources[i], lane), types[i]);
      warp.setValue(result, lane, f(operands, types[0], mode));
    });
  });
}

ActionPtr multiply(Decoder &d, Type type, bool add) {
  enum { Low, High, Whole };
  int part = d.chooseOne({"lo", "hi", "wide"});
  if (part == Low)
    return add ? wrapping(d, type, 3, [](auto a, auto b, auto c) { return a * b + c; })
               : wrapping(d, type, 2, [](auto a, auto b, auto) { return a * b; });
  Type out{type.kind, part == Whole ? 2 * type.bits : type.bits};
  Reg result = d.result(out), a = d.source(type), b = d.source(type);
  Reg c = add ? d.source(out) : d.place({Term::Integer}, out);
  return withInteger(d, type, [&]<typename T>(T) {
    using U = Lane<Wide<T>>;
    if constexpr (sizeof(T) < 8)
      if (part == Whole)
        return lanewise<T, T, U>([](T x, T y, U z) { return static_cast<U>(Wide<T>{x} * y) + z; },
                                 result, a, b, c);
    return lanewise<T, T, Lane<T>>(
        [](T x, T y, Lane<T> z) {
          return static_cast<Lane<T>>(Wide<T>{x} * y >> 8 * sizeof x) + z;
        },
        result, a, b, c);
  });
}

ActionPtr shift(Decoder &d, Type type, bool left) {
  Reg result = d.result(type), a = d.source(type), b = d.source(B32);
  return withInteger(d, type, [&]<typename T>(T) {
    constexpr uint32_t Bits = 8 * sizeof(T);
    if (left)
      return lanewise<Lane<T>, uint32_t>(
          [](Lane<T> x, uint32_t n) { return n < Bits ? x << n : 0; }, result, a, b);
    return lanewise<T, uint32_t>(
        [](T x, uint32_t n) -> T {
          return n < Bits || std::is_signed_v<T> ? x >> std::min(n, Bits - 1) : 0;
        },
        result, a, b);
  });
}

uint64_t lowBits(uint64_t count) { return count >= 64 ? ~uint64_t{0} : (uint64_t{1} << count) - 1; }

ActionPtr extractField(Decoder &d, Type type) {
  Reg result = d.result(type), a = d.source(type), b = d.source(B32), c = d.source(B32);
  return withInteger(d, type, [&]<typename T>(T) {
    auto extract = [](T x, uint8_t start, uint8_t length) -> T {
      constexpr unsigned Bits = 8 * sizeof(T);
      if (!length || (start >= Bits && !std::is_signed_v<T>))
        return 0;
      // Move the field's top bit to the top, then shift down as the type does.
      unsigned first = std::min<unsigned>(start, Bits - 1), end = std::min(first + length, Bits);
      return static_cast<T>(static_cast<Lane<T>>(x) << (Bits - end)) >> (Bits - end + first);
    };
    return lanewise<T, uint8_t, uint8_t>(extract, result, a, b, c);
  });
}

ActionPtr threeWords(Decoder &d, auto f) {
  Reg result = d.result(B32), a = d.source(B32), b = d.source(B32), c = d.source(B32);
  return lanewise<uint32_t, uint32_t, uint32_t>(f, result, a, b, c);
}

uint32_t permute(uint32_t low, uint32_t high, uint32_t selectors) {
  uint32_t result = 0;
  for (unsigned i = 0; i < 4; ++i, selectors >>= 4) {
    uint32_t byte = (selectors & 4 ? high : low) >> (selectors & 3) * 8 & 255;
    result |= (selectors & 8 ? (byte >> 7) * 255 : byte) << i * 8;
  }
  return result;
}

ActionPtr decodeBits(Decoder &d, Type type) {
  std::string_view name = d.mnemonic;
  if (name == "shl" || name == "shr")
    return shift(d, type, name == "shl");
  if (name == "bfe")
    return extractField(d, type);
  if (name == "prmt")
    return threeWords(d, [](uint32_t a, uint32_t b, uint32_t c) { return permute(a, b, c); });
  if (name == "shf") {
    bool right = d.chooseOne({"l", "r"}), clamp = d.chooseOne({"wrap", "clamp"});
    return threeWords(d, [=](uint32_t low, uint32_t high, uint32_t n) -> uint32_t {
      n = clamp ? std::min(n, 32u) : n & 31;
      return (uint64_t{high} << 32 | low) >> (right ? n : 32 - n);
    });
  }
  if (name == "lop3")
    return scalar(d, B32, {B32, B32, B32, B32}, [](const uint64_t *x, Type, unsigned) {
      uint64_t result = 0;
      for (unsigned row = 0; row < 8; ++row)
        if (x[3] >> row & 1)
          result |= (row & 4 ? x[0] : ~x[0]) & (row & 2 ? x[1] : ~x[1]) & (row & 1 ? x[2] : ~x[2]);
      return result;
    });
  if (name == "bfi")
    return scalar(d, type, {type, type, B32, B32}, [](const uint64_t *x, Type, unsigned) {
      uint64_t start = x[2] & 255;
      if (start >= 64)
        return x[1];
      uint64_t field = lowBits(x[3] & 255) << start;
      return (x[1] & ~field) | (x[0] << start & field);
    });
  if (name == "popc")
    return scalar(d, B32, {type}, [](const uint64_t *x, Type, unsigned) -> uint64_t {
      return std::popcount(x[0]);
    });
  if (name == "clz")
    return scalar(d, B32, {type}, [](const uint64_t *x, Type type, unsigned) -> uint64_t {
      return type.bits - std::bit_width(x[0]);
    });
  if (name == "brev")
    return scalar(d, type, {type}, [](const uint64_t *x, Type type, unsigned) {
      uint64_t result = 0;
      for (unsigned i = 0; i < type.bits; ++i)
        result = result << 1 | (x[0] >> i & 1);
      return result;
    });
  if (name == "bfind") {
    auto find = [](const uint64_t *x, Type type, unsigned asShift) -> uint64_t {
      uint64_t width = std::bit_width(type.isSigned() && x[0] >> 63 ? ~x[0] : x[0]);
      return width && asShift ? type.bits - width : width - 1;
    };
    return scalar(d, B32, {type}, find, d.take("shiftamt"));
  }
  return nullptr;
}

} // namespace

ActionPtr decodeInteger(Decoder &d, Type type) {
  std::string_view name = d.mnemonic;
  if (name == "and")
    return wrapping(d, type, 2, [](auto a, auto b, auto) { return a & b; });
  if (name == "or")
    return wrapping(d, type, 2, [](auto a, auto b, auto) { return a | b; });
  if (name == "xor")
    return wrapping(d, type, 2, [](auto a, auto b, auto) { return a ^ b; });
  if (name == "not")
    return wrapping(d, type, 1, [](auto a, auto, auto) { return ~a; });
  if (type.bits < 16)
    return nullptr;
  if (name == "add")
    return wrapping(d, type, 2, [](auto a, auto b, auto) { return a + b; });
  if (name == "sub")
    return wrapping(d, type, 2, [](auto a, auto b, auto) { return a - b; });
  if (name == "neg")
    return wrapping(d, type, 1, [](auto a, auto, auto) { return -a; });
  if (name == "mul" || name == "mad")
    return multiply(d, type, name == "mad");
  if (name == "min" && d.take("relu"))
    return binary(d, type, []<typename T>(T a, T b) { return std::max(std::min(a, b), T{0}); });
  if (name == "max" && d.take("relu"))
    return binary(d, type, []<typename T>(T a, T b) { return std::max({a, b, T{0}}); });
  if (name == "min")
    return binary(d, type, [](auto a, auto b) { return std::min(a, b); });
  if (name == "max")
    return binary(d, type, [](auto a, auto b) { return std::max(a, b); });
  // Neither a zero divisor nor an overflow traps on the device.
  if (name == "div")
    return binary(d, type, []<typename T>(T a, T b) -> T {
      if (std::is_signed_v<T> && b == static_cast<T>(-1))
        return -static_cast<Lane<T>>(a);
      return b ? a / b : -1;
    });
  if (name == "rem")
    return binary(d, type, []<typename T>(T a, T b) -> T {
      if (std::is_signed_v<T> && b == static_cast<T>(-1))
        return 0;
      return b ? a % b : -1;
    });
  if (name == "abs")
    return scalar(d, type, {type},
                  [](const uint64_t *x, Type, unsigned) { return x[0] >> 63 ? -x[0] : x[0]; });
  return decodeBits(d, type);
}

} // namespace ptxsim
