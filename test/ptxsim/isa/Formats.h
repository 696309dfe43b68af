// The narrow floating-point formats, and rounding to them.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>

namespace ptxsim {

/// In the order of PTX's rn, rz, rm, rp and rna.
enum class Rounding : uint8_t { Nearest, Zero, Down, Up, NearestAway };

struct Format {
  int exponentBits = 0, mantissaBits = 0;
  /// e4m3 has none, and uses the top exponent for numbers.
  bool hasInfinity = true;

  bool operator==(const Format &) const = default;
  int bits() const { return 1 + exponentBits + mantissaBits; }
  int bias() const { return (1 << (exponentBits - 1)) - 1; }
  uint32_t nan() const { return (1u << (bits() - 1)) - 1; }
  uint32_t largest() const { return hasInfinity ? nan() - (1u << mantissaBits) : nan() - 1; }
};

constexpr Format F64{11, 52}, F32{8, 23}, Tf32{8, 10}, F16{5, 10}, Bf16{8, 7}, E5m2{5, 2},
    E4m3{4, 3, false};

inline double powerOfTwo(int exponent) {
  return std::bit_cast<double>(static_cast<uint64_t>(exponent + 1023) << 52);
}

/// For formats of up to 32 bits. Higher bits are ignored.
inline double decodeFloat(Format format, uint32_t bits) {
  uint32_t magnitude = bits & format.nan();
  int exponent = magnitude >> format.mantissaBits;
  uint32_t mantissa = magnitude & ((1u << format.mantissaBits) - 1);
  double value = (exponent ? mantissa + (1u << format.mantissaBits) : mantissa) *
                 powerOfTwo(std::max(exponent, 1) - format.bias() - format.mantissaBits);
  if (magnitude > format.largest())
    value = mantissa ? NAN : INFINITY;
  return bits >> (format.bits() - 1) & 1 ? -value : value;
}

inline double roundToInteger(double value, Rounding rounding) {
  switch (rounding) {
  case Rounding::Nearest:
    return std::nearbyint(value);
  case Rounding::Zero:
    return std::trunc(value);
  case Rounding::Down:
    return std::floor(value);
  case Rounding::Up:
    return std::ceil(value);
  case Rounding::NearestAway:
    break;
  }
  return std::round(value);
}

/// For formats of up to 32 bits. With `finite`, what is too large becomes the largest number.
inline uint32_t encodeFloat(Format format, double value, Rounding rounding = Rounding::Nearest,
                            bool finite = false) {
  if (std::isnan(value))
    return format.nan();
  bool negative = std::signbit(value);
  uint32_t sign = uint32_t{negative} << (format.bits() - 1);
  if (std::isinf(value))
    return sign | (format.largest() + !finite);
  int exponent = static_cast<int>(std::bit_cast<uint64_t>(value) >> 52 & 2047) - 1023;
  exponent = std::max(exponent, 1 - format.bias());
  // Counted in units of the last place, the leading one carries into the exponent by itself.
  double units = roundToInteger(value * powerOfTwo(format.mantissaBits - exponent), rounding);
  uint64_t magnitude =
      (static_cast<uint64_t>(exponent + format.bias() - 1) << format.mantissaBits) +
      static_cast<uint64_t>(std::fabs(units));
  bool inward =
      rounding == Rounding::Zero || rounding == (negative ? Rounding::Up : Rounding::Down);
  if (magnitude > format.largest())
    magnitude = format.largest() + !(finite || inward);
  return sign | magnitude;
}

inline float fromBf16(uint32_t bits) { return std::bit_cast<float>(bits << 16); }

/// encodeFloat for the commonest case, in a form that vectorizes.
inline uint32_t toBf16(float value) {
  auto bits = std::bit_cast<uint32_t>(value);
  return value != value ? 0x7FFF : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

inline float flushSubnormal(float value) {
  auto bits = std::bit_cast<uint32_t>(value);
  return std::bit_cast<float>(bits & 0x7F800000 ? bits : bits & 0x80000000);
}

/// To [0, 1], with 0 for NaN.
template <typename T> T saturate(T value) { return value > 0 ? std::min<T>(value, 1) : 0; }

} // namespace ptxsim
