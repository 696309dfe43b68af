// Scalar operations that are compiled twice, for the host and to PTX, and must agree bit for bit.
// No headers: the device has no library.
#pragma once

namespace operations {

using Word = unsigned long long;
constexpr int MaxResults = 512;

#ifdef __NVPTX__
using Brain = __bf16;
#else
/// The host's support library may lack bf16.
struct Brain {
  explicit Brain(float value) {
    auto wide = __builtin_bit_cast(unsigned, value);
    bits = value != value ? 0x7FFF : (wide + 0x7FFF + (wide >> 16 & 1)) >> 16;
  }
  operator float() const { return __builtin_bit_cast(float, static_cast<unsigned>(bits) << 16); }
  unsigned short bits;
};
#endif

/// Each result follows the number of the line that gave it.
struct Results {
  template <typename T> [[gnu::always_inline]] void put(T value, int line = __builtin_LINE()) {
    Word bits = 0;
    // NOLINTNEXTLINE(misc-redundant-expression): a test for NaN that takes integers too.
    if (value == value)
      __builtin_memcpy(&bits, &value, sizeof value);
    *next++ = line;
    *next++ = bits;
  }
  Word *next;
};

template <typename T> [[gnu::always_inline]] inline T as(Word bits) {
  T value{0};
  __builtin_memcpy(&value, &bits, sizeof value);
  return value;
}

template <typename T, typename Wide>
[[gnu::always_inline]] inline void integers(Results &out, Word x, Word y, Word z) {
  constexpr unsigned Bits = 8 * sizeof(T);
  T a = x, b = y;
  out.put<T>(x + y);
  out.put<T>(x * y - z);
  out.put<T>((~a & b) ^ (a | 77));
  out.put<T>(static_cast<Wide>(a) * b >> Bits);
  out.put<Word>(static_cast<Word>(a) * static_cast<Word>(b) + z);
  out.put<T>(a >> z % Bits);
  out.put<T>(x << z % Bits);
  out.put<T>(a / 7);
  out.put<T>(a % 24);
  out.put<T>(b && b != static_cast<T>(-1) ? a / b : 0);
  out.put<T>(b && b != static_cast<T>(-1) ? a % b : 0);
  out.put<T>(a < b ? a : b);
  out.put<T>(a < b ? b : a);
  out.put<T>(a >> 3 & 7);
  out.put<T>(static_cast<T>(x << 2) >> 5);
  // NOLINTNEXTLINE(misc-redundant-expression): the unordered comparison is under test.
  out.put<int>((a <= b) + 2 * (a == b) + 4 * ((a > 5) != (b >= 9)));
  out.put<long long>(a);
  out.put<float>(a);
  out.put<double>(a);
}

template <typename T> [[gnu::always_inline]] inline void floats(Results &out, Word x, Word y) {
  T a = as<T>(x), b = as<T>(y);
  out.put(static_cast<T>(a + b));
  out.put(static_cast<T>(a - b));
  out.put(static_cast<T>(a * b));
  out.put(static_cast<T>(a / b));
  out.put(static_cast<T>(-a));
  out.put(a < b ? a : b);
  // NOLINTNEXTLINE(misc-redundant-expression): the unordered comparison is under test.
  out.put<int>((a <= b) + 2 * (a != b) + 4 * !(a > b) + 8 * (a != a));
  out.put(static_cast<float>(a));
  out.put(static_cast<double>(a));
  out.put(a > -2e9f && a < 2e9f ? static_cast<int>(a) : 0);
  out.put(a >= 0 && a < 1e19f ? static_cast<Word>(a) : 0);
  out.put(static_cast<T>(as<float>(y)));
}

[[gnu::always_inline]] inline void functions(Results &out, Word x, Word y, Word z) {
  float a = as<float>(x), b = as<float>(y), c = as<float>(z);
  out.put(__builtin_fmaf(a, b, c));
  out.put(__builtin_fma(as<double>(x), as<double>(y), as<double>(z)));
  out.put(__builtin_sqrtf(a));
  out.put(__builtin_sqrt(as<double>(x)));
  out.put(__builtin_floorf(a));
  out.put(__builtin_ceilf(a));
  out.put(__builtin_truncf(a));
  out.put(__builtin_rintf(a));
  out.put(__builtin_roundf(a));
  out.put(__builtin_fabsf(a));
  out.put(__builtin_copysignf(a, b));
  out.put(__builtin_elementwise_maximum(a, b));
  out.put(__builtin_elementwise_minimumnum(a, b));
  out.put(static_cast<float>(as<double>(x)));
  out.put(__builtin_popcountll(x) + 100 * __builtin_clz(y | 1) + 10000 * __builtin_ctzll(z | 1024));
  out.put(__builtin_bitreverse32(x));
  out.put(__builtin_bswap32(x));
  out.put(__builtin_bswap64(x));
  out.put(__builtin_rotateleft32(x, y));
  out.put(__builtin_rotateright32(x, 5));
  out.put(__builtin_abs(static_cast<int>(x) / 2));
}

/// Lanes part ways here, and index local and constant memory.
[[gnu::always_inline]] inline void paths(Results &out, Word x, Word y) {
  static constexpr short Table[] = {3, -1, 4, -1, 5, -9, 2, 6};
  unsigned bins[8] = {};
  Word rest = x;
  for (; rest % 5; rest /= 3)
    bins[rest % 8] += Table[rest / 8 % 8];
  out.put(bins[y % 8]);
  switch (y % 7) {
  case 0:
    return out.put(rest / 11);
  case 1:
    return out.put(rest * x);
  case 2:
    return out.put(bins[x % 8]);
  case 3:
    return out.put(rest ^ y);
  case 4:
    return out.put(x % 13);
  default:
    return out.put(rest);
  }
}

[[gnu::always_inline]] inline void evaluate(const Word *inputs, Word *results) {
  Results out{results};
  Word x = inputs[0], y = inputs[1], z = inputs[2];
  paths(out, x, y);
  integers<signed char, int>(out, x, y, z);
  integers<unsigned char, int>(out, x, y, z);
  integers<short, int>(out, x, y, z);
  integers<unsigned short, unsigned>(out, x, y, z);
  integers<int, long long>(out, x, y, z);
  integers<unsigned, Word>(out, x, y, z);
  integers<long long, __int128>(out, x, y, z);
  integers<Word, unsigned __int128>(out, x, y, z);
  floats<float>(out, x, y);
  floats<double>(out, x, y);
  floats<_Float16>(out, x, y);
  floats<Brain>(out, x, y);
  functions(out, x, y, z);
}

#ifdef __NVPTX__
extern "C" [[clang::nvptx_kernel]] void k(Word *results, const Word *inputs) {
  int thread = __nvvm_read_ptx_sreg_ctaid_x() * 64 + __nvvm_read_ptx_sreg_tid_x();
  evaluate(inputs + 3 * thread, results + MaxResults * thread);
}
#endif

} // namespace operations
