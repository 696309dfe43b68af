// The matrix instructions of one warp: mma, ldmatrix, stmatrix and movmatrix.
#include "test/ptxsim/isa/Matrix.h"

#include "test/ptxsim/machine/Counters.h"

namespace ptxsim {

void widen(Format format, const void *elements, unsigned bytes, float *__restrict values) {
  auto each = [&]<typename T>(T, auto convert) {
    for (unsigned i = 0; i < bytes / sizeof(T); ++i) {
      T bits;
      std::memcpy(&bits, static_cast<const char *>(elements) + i * sizeof(T), sizeof(T));
      values[i] = convert(bits);
    }
  };
  static const auto Fp8 = [] {
    std::array<std::array<float, 256>, 2> tables;
    for (unsigned bits = 0; bits < 256; ++bits) {
      tables[0][bits] = decodeFloat(E4m3, bits);
      tables[1][bits] = decodeFloat(E5m2, bits);
    }
    return tables;
  }();
  if (format == Bf16)
    each(uint16_t{}, fromBf16);
  else if (format == Tf32)
    each(uint32_t{}, [](uint32_t bits) { return fromLane<float>(bits & ~0x1FFFu); });
  else if (format == F16)
    each(uint16_t{}, [](uint16_t bits) { return decodeFloat(F16, bits); });
  else
    each(uint8_t{}, [&table = Fp8[format == E5m2]](uint8_t bits) { return table[bits]; });
}

template <unsigned Width>
static void placeRows(const float *values, float (*rows)[32], unsigned part) {
  for (unsigned row = 0; row < 8; ++row)
    std::memcpy(&rows[row][part * Width], values + row * Width, Width * sizeof(float));
}

void readFragmentA(const Warp &warp, const std::vector<Reg> &registers, Format format,
                   float (&a)[16][32]) {
  unsigned bytes = elementBytes(format);
  auto place = bytes == 1 ? placeRows<16> : bytes == 2 ? placeRows<8> : placeRows<4>;
  for (unsigned i = 0; i < registers.size(); ++i) {
    float values[128];
    widen(format, warp.at(registers[i]), 128, values);
    place(values, a + i % 2 * 8, i / 2);
  }
}

void multiplyTile(Warp &warp, const float (&a)[16][32], const Columns *b, unsigned depth,
                  const Reg *c, const Reg *d) {
  float results[2][64];
  for (unsigned half = 0; half < 2; ++half) {
    Columns sums[8] = {};
    for (unsigned k = 0; k < depth; ++k)
#pragma GCC unroll 8
      for (unsigned row = 0; row < 8; ++row)
        sums[row] += a[half * 8 + row][k] * b[k];
    std::memcpy(results[half], sums, sizeof sums);
    if (c)
      for (unsigned lane = 0; lane < 32; ++lane) {
        results[half][2 * lane] += get<float>(warp, c[2 * half], lane);
        results[half][2 * lane + 1] += get<float>(warp, c[2 * half + 1], lane);
      }
  }
  for (unsigned half = 0; half < 2; ++half) {
    uint32_t even[32], odd[32];
    for (unsigned lane = 0; lane < 32; ++lane) {
      even[lane] = toLane(results[half][2 * lane]);
      odd[lane] = toLane(results[half][2 * lane + 1]);
    }
    std::memcpy(warp.at(d[2 * half]), even, sizeof even);
    std::memcpy(warp.at(d[2 * half + 1]), odd, sizeof odd);
  }
}

namespace {

template <unsigned Width> void transposeRows(const float *values, Columns *b) {
  float columns[Width][8];
  for (unsigned k = 0; k < Width; ++k)
    for (unsigned n = 0; n < 8; ++n)
      columns[k][n] = values[n * Width + k];
  std::memcpy(b, columns, sizeof columns);
}

void takeAligned(Decoder &d) {
  d.expect("sync");
  d.expect("aligned");
  d.instruction.aligned = true;
}

ActionPtr multiply(Decoder &d) {
  takeAligned(d);
  d.expect("row");
  d.expect("col");
  unsigned depth = 4 << d.chooseOne({"m16n8k4", "m16n8k8", "m16n8k16", "m16n8k32"});
  Type typeD = d.type(), typeA = d.type(), typeB = d.type(), typeC = d.type();
  unsigned bytes = elementBytes(typeA.format), parts = depth * bytes / 16;
  if (typeD.format != F32 || typeC.format != F32 || !typeA.isFloat() || typeA.format == F32 ||
      typeA.bits != typeB.bits || (bytes > 1 && typeA.format != typeB.format) ||
      (parts != 1 && parts != 2) || bytes > 4)
    d.refuse("these types are not simulated in this shape");
  if (parts == 2)
    d.requireTarget(80);
  std::vector<Reg> results = d.list(4, Single), a = d.list(2 * parts, B32), b = d.list(parts, B32),
                   c = d.list(4, Single);
  d.instruction.role = Role::Matrix;
  auto transpose = bytes == 1   ? transposeRows<16>
                   : bytes == 2 ? transposeRows<8>
                                : transposeRows<4>;
  return act([=](Warp &warp, Mask lanes) {
    requireFullWarp(lanes);
    alignas(64) float left[16][32], values[128];
    Columns right[32];
    readFragmentA(warp, a, typeA.format, left);
    // A register of B holds 16 bytes of each of the 8 columns.
    for (unsigned i = 0; i < parts; ++i) {
      widen(typeB.format, warp.at(b[i]), 128, values);
      transpose(values, right + i * 16 / bytes);
    }
    multiplyTile(warp, left, right, depth, c.data(), results.data());
    if (Counts *counts = warp.counts()) {
      ++counts->matrixInstructions;
      counts->matrixFlops += 2 * 16 * 8 * depth;
    }
  });
}

/// A register's 32 lanes, read in order, are this matrix.
struct Tile {
  uint16_t at[8][8];

  Tile transposed() const {
    Tile result;
    for (unsigned row = 0; row < 8; ++row)
      for (unsigned column = 0; column < 8; ++column)
        result.at[row][column] = at[column][row];
    return result;
  }
};

ActionPtr moveTiles(Decoder &d, bool store) {
  takeAligned(d);
  d.expect("m8n8");
  d.expect("b16");
  unsigned count = 1 << d.chooseOne({"x1", "x2", "x4"});
  bool transposed = d.take("trans");
  uint64_t window = d.choose({"shared", "shared::cta"}) < 0 ? windowOf(Space::Shared) : 0;
  std::vector<Reg> registers;
  if (!store)
    registers = d.list(count, B32);
  Address address = d.address();
  if (store) {
    d.requireTarget(90);
    d.instruction.role = Role::Store;
    registers = d.list(count, B32);
  }
  return act([=](Warp &warp, Mask lanes) {
    requireFullWarp(lanes);
    SharedMemory &shared = warp.block->shared;
    Lanes<uint64_t> rows = address.of(warp);
    Viewer viewer = warp.viewer(WholeWarp);
    Access access = warp.access(WholeWarp);
    for (unsigned i = 0; i < count; ++i) {
      Tile tile;
      if (store)
        std::memcpy(&tile, warp.at(registers[i]), sizeof tile);
      else
        for (unsigned row = 0; row < 8; ++row)
          std::memcpy(tile.at[row], shared.read(viewer, access, rows[8 * i + row] - window, 16),
                      16);
      if (transposed)
        tile = tile.transposed();
      if (store)
        for (unsigned row = 0; row < 8; ++row)
          shared.write(viewer, access, rows[8 * i + row] - window, 16, tile.at[row]);
      else if (registers[i])
        std::memcpy(warp.at(registers[i]), &tile, sizeof tile);
    }
    if (Counts *counts = warp.counts())
      countShared(*counts, AllLanes >> (32 - 8 * count), rows, 16);
  });
}

ActionPtr transposeRegister(Decoder &d) {
  takeAligned(d);
  for (const char *modifier : {"m8n8", "trans", "b16"})
    d.expect(modifier);
  Reg result = d.result(B32), a = d.source(B32);
  return act([=](Warp &warp, Mask lanes) {
    requireFullWarp(lanes);
    Tile tile;
    std::memcpy(&tile, warp.at(a), sizeof tile);
    tile = tile.transposed();
    std::memcpy(warp.at(result), &tile, sizeof tile);
  });
}

} // namespace

ActionPtr decodeMatrix(Decoder &d) {
  if (d.mnemonic == "mma")
    return multiply(d);
  if (d.mnemonic == "ldmatrix" || d.mnemonic == "stmatrix")
    return moveTiles(d, d.mnemonic == "stmatrix");
  if (d.mnemonic == "movmatrix")
    return transposeRegister(d);
  return decodeWarpgroup(d);
}

} // namespace ptxsim
