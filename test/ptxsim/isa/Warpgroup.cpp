// What the four warps of a warpgroup do together: wgmma and setmaxnreg.
#include "test/ptxsim/isa/Matrix.h"

#include <span>

namespace ptxsim {
namespace {

std::span<Warp, 4> groupOf(Warp &warp) {
  unsigned first = warp.index / 4 * 4;
  if (first + 4 > warp.block->warps.size())
    fail(Status::IllegalInstruction, "its warpgroup has fewer than four warps");
  return std::span<Warp, 4>(&warp.block->warps[first], 4);
}

unsigned agentOf(const Warp &warp) { return FirstWgmmaAgent + warp.index / 4; }

/// Stalls until the four warps are at this instruction, and has the last one run `body`. Meeting
/// orders no memory.
template <typename F> Flow meet(Warp &warp, Mask lanes, F body) {
  requireFullWarp(lanes);
  if (!warp.arrived) {
    warp.arrived = warp.block->progressed = true;
    std::span<Warp, 4> group = groupOf(warp);
    if (std::ranges::all_of(group, [&](const Warp &other) {
          return other.arrived && !other.released && other.pc == warp.pc;
        })) {
      body(group);
      for (Warp &other : group)
        other.released = true;
    }
  }
  if (!warp.released)
    return Flow::Stall;
  warp.arrived = warp.released = false;
  return Flow::Next;
}

/// An operand in shared memory is made of rows of 16, 32, 64 or 128 bytes, eight to an atom. Its
/// rows run along K ("K-major"), or if it is transposed along M or N.
///
///                 next atom along M or N    next atom along K
///   K-major       stride offset             leading offset (swizzled rows are long enough)
///   transposed    leading offset            stride offset
///   the same, with no swizzle: as K-major
class Descriptor {
public:
  explicit Descriptor(uint64_t bits)
      : start((bits & 0x3FFF) << 4), leading((bits >> 16 & 0x3FFF) << 4),
        stride((bits >> 32 & 0x3FFF) << 4), rowBytes(bits >> 62 ? 256 >> (bits >> 62) : 16) {
    if (rowBytes > 16 && (bits >> 49 & 7))
      fail(Status::NotSupported, "a base offset in a swizzled descriptor is not simulated");
  }

  /// The 16 bytes of `row` that start at byte 16 * `part` of K.
  uint32_t alongK(unsigned row, unsigned part) const {
    return swizzle(row / 8 * stride + row % 8 * rowBytes + part * (rowBytes == 16 ? leading : 16));
  }
  /// Rows 8 * `part` to 8 * `part` + 7, at `k`.
  uint32_t alongRows(unsigned part, unsigned k) const {
    if (rowBytes == 16)
      return swizzle(part * stride + k / 8 * leading + k % 8 * 16);
    unsigned perAtom = rowBytes / 16;
    return swizzle(part / perAtom * leading + part % perAtom * 16 + k / 8 * stride +
                   k % 8 * rowBytes);
  }

private:
  uint32_t swizzle(uint32_t offset) const {
    uint32_t address = start + offset;
    return address ^ (address >> 3 & (rowBytes - 16));
  }

  uint32_t start, leading, stride, rowBytes;
};

struct Operand {
  Format format;
  Reg descriptor;
  bool transposed = false;

  /// Rows 8 * `part` to 8 * `part` + 7, as `values[k][row]`.
  void read(SharedMemory &shared, const Viewer &viewer, Access access, Descriptor layout,
            unsigned part, Columns *values) const {
    unsigned width = 16 / elementBytes(format);
    float piece[16];
    for (unsigned i = 0; i < 16; ++i) {
      uint32_t address =
          transposed ? layout.alongRows(part, i) : layout.alongK(part * 8 + i % 8, i / 8);
      widen(format, shared.read<true>(viewer, access, address, 16), 16, piece);
      if (transposed)
        std::memcpy(&values[i], piece, sizeof(Columns));
      else
        for (unsigned k = 0; k < width; ++k)
          values[i / 8 * width + k][i % 8] = piece[k];
    }
  }
};

struct Multiply {
  unsigned columns, depth;
  Operand a, b;
  std::vector<Reg> accumulators, fragment;
  std::vector<uint32_t> accumulatorIds, fragmentIds;
  Reg accumulate;
  bool negate = false;

  void claimRegisters(Warp &warp, bool accumulates) const {
    const Kernel &kernel = warp.block->kernel;
    if (!warp.wgmmaFences)
      fail(Status::LaunchFailed, "race: no wgmma.fence precedes it");
    for (bool accumulator : {true, false})
      for (uint32_t id : accumulator ? accumulatorIds : fragmentIds) {
        WatchedRegister &state = warp.watched[id];
        if (state.fence > warp.wgmmaFences && (accumulates || !accumulator))
          fail(Status::LaunchFailed, "race: uses a register, with no wgmma.fence since {}",
               kernel.describe(state.writePc));
        if (state.group > warp.wgmmaFinished && state.accumulator != accumulator)
          fail(Status::LaunchFailed, "race: uses a register, with no wgmma.wait_group since {}",
               kernel.describe(state.wgmmaPc));
        state = {.group = warp.wgmmaCommitted + 1, .wgmmaPc = warp.pc, .accumulator = accumulator};
      }
  }

  static Descriptor descriptorOf(std::span<Warp, 4> group, Reg reg) {
    uint64_t bits = group[0].value(reg, 0);
    for (Warp &warp : group)
      if (uniform(warp, reg, AllLanes) != bits)
        fail(Status::IllegalInstruction, "divergence: a descriptor differs in warp {}", warp.index);
    return Descriptor(bits);
  }

  void run(std::span<Warp, 4> group) const {
    SharedMemory &shared = group[0].block->shared;
    Access access{group[0].wgmmaCommitted + 1, agentOf(group[0]), SeveralLanes, group[0].pc};
    // Every warp reads all of B, so only what all four know counts.
    Clock common = group[0].clock;
    for (const Warp &warp : group)
      for (unsigned i = 0; i < Agents; ++i)
        common[i] = std::min(common[i], warp.clock[i]);
    Columns right[32][32];
    Descriptor layoutB = descriptorOf(group, b.descriptor);
    for (unsigned part = 0; part < columns / 8; ++part)
      b.read(shared, {common, Agents, WholeWarp}, access, layoutB, part, right[part]);

    Descriptor layoutA = a.descriptor ? descriptorOf(group, a.descriptor) : layoutB;
    for (Warp &warp : group) {
      Mask accumulates = warp.predicate(accumulate);
      if (accumulates)
        requireFullWarp(accumulates);
      claimRegisters(warp, accumulates);
      alignas(64) float left[16][32];
      readFragmentA(warp, fragment, a.format, left);
      for (unsigned half = 0; a.descriptor && half < 2; ++half) {
        Columns rows[32];
        a.read(shared, warp.viewer(WholeWarp), access, layoutA, warp.index % 4 * 2 + half, rows);
        for (unsigned row = 0; row < 8; ++row)
          for (unsigned k = 0; k < depth; ++k)
            left[half * 8 + row][k] = rows[k][row];
      }
      for (unsigned row = 0; negate && row < 16; ++row)
        for (unsigned k = 0; k < depth; ++k)
          left[row][k] = -left[row][k];
      for (unsigned part = 0; part < columns / 8; ++part) {
        const Reg *tile = &accumulators[4 * part];
        multiplyTile(warp, left, right[part], depth, accumulates ? tile : nullptr, tile);
      }
    }
    if (Counts *counts = group[0].counts()) {
      ++counts->matrixInstructions;
      counts->matrixFlops += 2 * 64 * columns * depth;
    }
  }
};

ActionPtr multiply(Decoder &d) {
  Multiply m{};
  std::string shape(d.takePrefixed("m64n"));
  Type result = d.type(), typeA = d.type(), typeB = d.type();
  m.a.format = typeA.format;
  m.b.format = typeB.format;
  unsigned bytes = elementBytes(typeA.format);
  if (result.format != F32 || !typeA.isFloat() || typeA.format == F32 || bytes > 4 ||
      typeA.bits != typeB.bits || (bytes > 1 && typeA.format != typeB.format))
    d.refuse("these types are not simulated");
  m.columns = std::atoi(shape.c_str());
  m.depth = 32 / bytes;
  if (!m.columns || m.columns % 8 || m.columns > 256 ||
      shape != fmt::format("{}k{}", m.columns, m.depth))
    d.refuse("there is no such shape for these types");

  m.accumulatorIds = d.watchedIds(d.peek());
  m.accumulators = d.list(m.columns / 2, Single);
  if (d.peek().kind == Term::List) {
    m.fragmentIds = d.watchedIds(d.peek());
    m.fragment = d.list(4, B32);
  } else {
    m.a.descriptor = d.source(B64);
  }
  m.b.descriptor = d.source(B64);
  m.accumulate = d.source(Predicate);
  for (int i = 0; i < 2; ++i) {
    auto scale = static_cast<int64_t>(d.immediate());
    if (scale != 1 && scale != -1)
      d.refuse("a scale is 1 or -1");
    m.negate ^= scale < 0;
  }
  if (bytes == 2) {
    m.a.transposed = m.a.descriptor && d.immediate();
    m.b.transposed = d.immediate();
  }
  d.instruction.role = Role::AsyncMatrix;
  return act([m](Warp &warp, Mask lanes) {
    return meet(warp, lanes, [&](std::span<Warp, 4> group) { m.run(group); });
  });
}

/// A block's warps draw on the registers that it was launched with.
ActionPtr setRegisters(Decoder &d) {
  bool more = d.chooseOne({"dec", "inc"});
  d.expect("u32");
  uint64_t count = d.immediate();
  if (count < 24 || count > 256 || count % 8)
    d.refuse("the count is a multiple of 8 from 24 to 256");
  return act([=](Warp &warp, Mask lanes) {
    requireFullWarp(lanes);
    groupOf(warp);
    if (!warp.registers)
      fail(Status::IllegalInstruction, "needs .maxntid, .reqntid or .maxnreg on the kernel");
    if (more ? count < warp.registers : count > warp.registers)
      fail(Status::IllegalInstruction, "the warp has {} registers a thread", warp.registers);
    unsigned &spare = warp.block->spareRegisters;
    if (count > warp.registers + spare)
      return Flow::Stall;
    spare = spare + warp.registers - count;
    warp.registers = count;
    return Flow::Next;
  });
}

} // namespace

ActionPtr decodeWarpgroup(Decoder &d) {
  if (d.mnemonic != "wgmma" && d.mnemonic != "setmaxnreg")
    return nullptr;
  d.requireTarget(91);
  d.expect("sync");
  d.expect("aligned");
  d.instruction.aligned = true;
  if (d.mnemonic == "setmaxnreg")
    return setRegisters(d);
  if (d.take("fence"))
    return act([](Warp &warp, Mask) { ++warp.wgmmaFences; });
  if (d.take("commit_group"))
    return act([](Warp &warp, Mask) { ++warp.wgmmaCommitted; });
  if (d.take("wait_group"))
    return act([allowed = d.immediate()](Warp &warp, Mask) {
      if (warp.wgmmaCommitted > warp.wgmmaFinished + allowed)
        warp.wgmmaFinished = warp.wgmmaCommitted - allowed;
      uint32_t &known = warp.clock[agentOf(warp)];
      known = std::max(known, warp.wgmmaFinished);
    });
  d.expect("mma_async");
  return multiply(d);
}

} // namespace ptxsim
