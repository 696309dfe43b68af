// Loads, stores and atomic operations, in every state space.
#include "test/ptxsim/isa/Decoder.h"
#include "test/ptxsim/machine/Counters.h"

namespace ptxsim {
namespace {

/// One request of a warp, with its generic addresses resolved.
class Request {
public:
  Request(Warp &warp, Mask lanes, Space space, Address address, Use use, unsigned bytes)
      : warp(warp), block(*warp.block), use(use), bytes(bytes), addresses(address.of(warp)) {
    Mask global = space == Space::Global ? lanes : 0, shared = space == Space::Shared ? lanes : 0;
    spaces.fill(space);
    if (space == Space::Generic)
      forLanes(lanes, [&](unsigned lane) {
        spaces[lane] = spaceOf(addresses[lane]);
        addresses[lane] -= windowOf(spaces[lane]);
        global |= Mask{spaces[lane] == Space::Global} << lane;
        shared |= Mask{spaces[lane] == Space::Shared} << lane;
        mixed |= spaces[lane] != spaces[std::countr_zero(lanes)];
      });
    if (Counts *counts = warp.counts()) {
      countGlobal(*counts, use, global, addresses, bytes);
      countShared(*counts, shared, addresses, bytes);
    }
  }

  /// Points `from` at what each of `lanes` reads. Lanes that share an address are checked as one.
  void read(Mask lanes, Lanes<const char *> &from) {
    while (lanes) {
      unsigned first = std::countr_zero(lanes);
      Mask same = 0;
      for (unsigned lane = 0; lane < 32; ++lane)
        same |= Mask{addresses[lane] == addresses[first]} << lane;
      same = mixed || spaces[first] == Space::Local ? 1u << first : same & lanes;
      bool alone = same == 1u << first;
      const char *data = read(first, warp.viewer(alone ? first : WholeWarp),
                              warp.access(alone ? first : SeveralLanes));
      forLanes(same, [&](unsigned lane) { from[lane] = data; });
      lanes &= ~same;
    }
  }

  void write(unsigned lane, const void *value) {
    if (spaces[lane] == Space::Shared)
      block.shared.write(warp.viewer(lane), warp.access(lane), addresses[lane], bytes, value);
    else
      std::memcpy(unshared(lane, value), value, bytes);
  }

  char *update(unsigned lane) {
    if (spaces[lane] == Space::Shared)
      return block.shared.update(warp.viewer(lane), warp.access(lane), addresses[lane], bytes);
    return unshared(lane, nullptr);
  }

private:
  const char *read(unsigned lane, const Viewer &viewer, Access access) {
    if (spaces[lane] == Space::Shared)
      return block.shared.read(viewer, access, addresses[lane], bytes);
    if (spaces[lane] == Space::Global)
      return block.global.access(viewer, access, use, addresses[lane], bytes);
    if (spaces[lane] == Space::Param)
      return within(block.launch.parameters.data(), block.launch.parameters.size(), lane, "param");
    return unshared(lane, nullptr);
  }

  char *unshared(unsigned lane, const void *value) {
    if (spaces[lane] == Space::Global)
      return block.global.access(warp.viewer(lane), warp.access(lane), use, addresses[lane], bytes,
                                 value);
    if (spaces[lane] == Space::Param)
      fail(Status::IllegalAddress, "writes a parameter");
    size_t size = block.kernel.localBytes;
    return within(block.local.data() + (warp.index * 32 + lane) * size, size, lane, "local");
  }

  template <typename T> T *within(T *data, uint64_t size, unsigned lane, const char *name) const {
    uint64_t offset = addresses[lane];
    if (offset >= size || offset + bytes > size)
      fail(Status::IllegalAddress, "out of range: {} bytes at {} byte {} of {}", bytes, name,
           static_cast<int64_t>(offset), size);
    if (offset & (bytes - 1))
      fail(Status::MisalignedAddress, "misaligned: {} bytes at {} byte {}", bytes, name, offset);
    return data + offset;
  }

  Warp &warp;
  Block &block;
  Use use;
  unsigned bytes;
  Lanes<uint64_t> addresses;
  Lanes<Space> spaces;
  bool mixed = false;
};

void takeCacheHints(Decoder &d) {
  d.choose({"ca", "cg", "cs", "lu", "cv", "wb", "wt"});
  d.choose({"L1::evict_normal", "L1::evict_unchanged", "L1::evict_first", "L1::evict_last",
            "L1::no_allocate"});
  d.choose({"L2::64B", "L2::128B", "L2::256B"});
}

unsigned vectorLength(Decoder &d, Type type) {
  unsigned count = 1 << (1 + d.choose({"v2", "v4"}));
  if (type.bits < 8 || count * type.bits > 128)
    d.refuse("an access is of 1 to 16 bytes");
  return count;
}

/// Calls `make` with a zero of an unsigned type of that width.
template <typename F> ActionPtr withWidth(unsigned bits, F make) {
  return bits == 8    ? make(uint8_t{})
         : bits == 16 ? make(uint16_t{})
         : bits == 32 ? make(uint32_t{})
                      : make(uint64_t{});
}

ActionPtr load(Decoder &d) {
  Space space = d.space();
  Use use = d.take("nc") ? Use::ReadOnly : Use::Read;
  d.choose({"weak", "volatile"});
  takeCacheHints(d);
  Type type = d.type();
  unsigned count = vectorLength(d, type);
  std::vector<Reg> results = d.list(count, type, true);
  Address address = d.address();
  if (d.take("L2::cache_hint"))
    d.source(B64);
  return withWidth(type.bits, [&]<typename T>(T) {
    return act([=](Warp &warp, Mask lanes) {
      Request request(warp, lanes, space, address, use, count * sizeof(T));
      static constexpr char Idle[32] = {};
      Lanes<const char *> from;
      from.fill(Idle);
      request.read(lanes, from);
      for (unsigned i = 0; i < count; ++i) {
        auto element = [&](unsigned lane) {
          T value;
          std::memcpy(&value, from[lane] + i * sizeof(T), sizeof(T));
          return value;
        };
        auto extended = [&](unsigned lane) { return extend(element(lane), type); };
        if (results[i].bits == type.bits)
          assign(warp, results[i], lanes, element);
        else
          forLanes(lanes, [&](unsigned lane) { warp.setValue(results[i], lane, extended(lane)); });
      }
    });
  });
}

ActionPtr store(Decoder &d) {
  Space space = d.space();
  d.choose({"weak", "volatile"});
  takeCacheHints(d);
  Type type = d.type();
  unsigned count = vectorLength(d, type);
  Address address = d.address();
  std::vector<Reg> values = d.list(count, type, true);
  if (d.take("L2::cache_hint"))
    d.source(B64);
  d.instruction.role = Role::Store;
  return withWidth(type.bits, [&]<typename T>(T) {
    return act([=](Warp &warp, Mask lanes) {
      Request request(warp, lanes, space, address, Use::Write, count * sizeof(T));
      forLanes(lanes, [&](unsigned lane) {
        T elements[4];
        for (unsigned i = 0; i < count; ++i)
          elements[i] = warp.value(values[i], lane);
        request.write(lane, elements);
      });
    });
  });
}

enum class Atomic : uint8_t { Add, Min, Max, And, Or, Xor, Exchange, Swap, Increment, Decrement };

uint64_t addFloats(Type type, uint64_t a, uint64_t b) {
  if (type.format == F64)
    return toLane(fromLane<double>(a) + fromLane<double>(b));
  if (type.format == F32)
    return toLane(
        flushSubnormal(flushSubnormal(fromLane<float>(a)) + flushSubnormal(fromLane<float>(b))));
  auto half = [&](unsigned shift) {
    Format format = type.format;
    return encodeFloat(format, decodeFloat(format, a >> shift) + decodeFloat(format, b >> shift));
  };
  return half(0) | (type.pair ? half(16) << 16 : 0);
}

uint64_t apply(Atomic operation, Type type, uint64_t old, uint64_t b, uint64_t c) {
  bool less = type.isSigned() ? static_cast<int64_t>(old) < static_cast<int64_t>(b) : old < b;
  switch (operation) {
  case Atomic::Add:
    return type.isFloat() ? addFloats(type, old, b) : old + b;
  case Atomic::Min:
    return less ? old : b;
  case Atomic::Max:
    return less ? b : old;
  case Atomic::And:
    return old & b;
  case Atomic::Or:
    return old | b;
  case Atomic::Xor:
    return old ^ b;
  case Atomic::Exchange:
    return b;
  case Atomic::Swap:
    return old == b ? c : old;
  case Atomic::Increment:
    return less ? old + 1 : 0;
  case Atomic::Decrement:
    break;
  }
  return !old || old > b ? b : old - 1;
}

ActionPtr atomic(Decoder &d) {
  Space space = d.space();
  d.choose({"relaxed", "acquire", "release", "acq_rel"});
  d.choose({"cta", "gpu", "sys"});
  auto operation = static_cast<Atomic>(
      d.chooseOne({"add", "min", "max", "and", "or", "xor", "exch", "cas", "inc", "dec"}));
  d.take("noftz");
  Type type = d.type();
  if (type.isFloat() && operation != Atomic::Add)
    d.refuse("floats can only be added");
  unsigned count = vectorLength(d, type), bytes = type.bits / 8;
  if (count > 1 || type.format == Bf16)
    d.requireTarget(90);
  std::vector<Reg> results = d.mnemonic == "atom" ? d.list(count, type) : std::vector<Reg>(count);
  Address address = d.address();
  std::vector<Reg> values = d.list(count, type);
  Reg replacement = operation == Atomic::Swap ? d.source(type) : values[0];
  d.instruction.role = Role::Atomic;
  return act([=](Warp &warp, Mask lanes) {
    Request request(warp, lanes, space, address, Use::Atomic, count * bytes);
    forLanes(lanes, [&](unsigned lane) {
      char *data = request.update(lane);
      for (unsigned i = 0; i < count; ++i, data += bytes) {
        uint64_t old = 0;
        std::memcpy(&old, data, bytes);
        uint64_t updated =
            apply(operation, type, extend(old, type), extend(warp.value(values[i], lane), type),
                  warp.value(replacement, lane));
        std::memcpy(data, &updated, bytes);
        warp.setValue(results[i], lane, old);
      }
    });
  });
}

} // namespace

ActionPtr decodeMemory(Decoder &d) {
  if (d.mnemonic == "ld" || d.mnemonic == "ldu")
    return load(d);
  if (d.mnemonic == "st")
    return store(d);
  if (d.mnemonic == "atom" || d.mnemonic == "red")
    return atomic(d);
  if (d.mnemonic == "prefetch") {
    d.space();
    d.chooseOne({"L1", "L2", "L2::evict_last", "L2::evict_normal", "tensormap"});
    d.address();
    return doNothing();
  }
  return nullptr;
}

} // namespace ptxsim
