// Moves, packing, selection and comparison.
#include "test/ptxsim/isa/Decoder.h"

namespace ptxsim {
namespace {

ActionPtr pack(Decoder &d, Type type, Reg result) {
  unsigned count = d.peek().items.size(), width = type.bits / count;
  std::vector<Reg> parts = d.list(count, {'b', width});
  if (count == 2 && width == 16)
    return lanewise<uint16_t, uint32_t>(
        [](uint32_t low, uint32_t high) { return low | high << 16; }, result, parts[0], parts[1]);
  if (count == 2 && width == 32)
    return lanewise<uint32_t, uint32_t>(
        [](uint64_t low, uint64_t high) { return low | high << 32; }, result, parts[0], parts[1]);
  return act([=](Warp &warp, Mask lanes) {
    forLanes(lanes, [&](unsigned lane) {
      uint64_t whole = 0;
      for (unsigned i = 0; i < count; ++i)
        whole |= extend(warp.value(parts[i], lane), {'b', width}) << i * width;
      warp.setValue(result, lane, whole);
    });
  });
}

ActionPtr unpack(Decoder &d, Type type) {
  unsigned count = d.peek().items.size(), width = type.bits / count;
  if (count < 2)
    d.refuse("expected a list of 2 or 4");
  std::vector<Reg> parts = d.list(count, {'b', width});
  Reg whole = d.source(type);
  return act([=](Warp &warp, Mask lanes) {
    for (unsigned i = 0; i < count; ++i)
      if (parts[i])
        assign(warp, parts[i], lanes,
               [&](unsigned lane) -> uint32_t { return warp.value(whole, lane) >> i * width; });
  });
}

ActionPtr move(Decoder &d) {
  Type type = d.type();
  if (d.peek().kind == Term::List)
    return unpack(d, type);
  Reg result = d.result(type);
  if (d.peek().kind == Term::List)
    return pack(d, type, result);
  Reg from = d.source(type);
  if (type.bits == 1)
    return act(
        [=](Warp &warp, Mask lanes) { warp.setPredicate(result, lanes, warp.predicate(from)); });
  auto same = [](auto x) { return x; };
  return type.bits == 64 ? lanewise<uint64_t>(same, result, from)
                         : lanewise<uint32_t>(same, result, from);
}

ActionPtr select(Decoder &d) {
  Type type = d.type();
  Reg result = d.result(type), a = d.source(type), b = d.source(type), p = d.source(Predicate);
  auto make = [&]<typename T>(T) {
    return act([=](Warp &warp, Mask lanes) {
      Mask first = warp.predicate(p);
      assign(warp, result, lanes, [&](unsigned lane) {
        T x = get<T>(warp, a, lane), y = get<T>(warp, b, lane);
        return first >> lane & 1 ? x : y;
      });
    });
  };
  return type.bits == 64 ? make(uint64_t{}) : make(uint32_t{});
}

/// A comparison is the set of outcomes for which it holds.
enum Outcome : uint8_t { Less = 1, Equal = 2, Greater = 4, Unordered = 8 };

template <typename F> Mask compareLanes(unsigned outcomes, F operands) {
  Mask result = 0;
  for (unsigned lane = 0; lane < 32; ++lane) {
    auto [a, b] = operands(lane);
    unsigned outcome = a < b ? Less : a == b ? Equal : a > b ? Greater : Unordered;
    result |= Mask{(outcome & outcomes) != 0} << lane;
  }
  return result;
}

ActionPtr compare(Decoder &d) {
  Type type = d.type();
  // Each name's position, plus one, is its set of outcomes.
  unsigned outcomes =
      1 + (type.isFloat() ? d.chooseOne({"lt", "eq", "le", "gt", "ne", "ge", "num", "nan", "ltu",
                                         "equ", "leu", "gtu", "neu", "geu"})
                          : d.choose({"lt", "eq", "le", "gt", "ne", "ge"}));
  if (!outcomes)
    outcomes = std::array{1, 3, 4, 6}[d.chooseOne({"lo", "ls", "hi", "hs"})];
  bool flush = type.format == F32 && d.take("ftz");
  int logic = d.choose({"and", "or", "xor"});
  auto results = d.resultAndPredicate(Predicate);
  Reg a = d.source(type), b = d.source(type), c = logic < 0 ? Reg{} : d.source(Predicate);
  auto store = [=](Warp &warp, Mask lanes, Mask first, Mask second) {
    Mask other = c ? warp.predicate(c) : 0;
    auto join = [&](Mask x) { return logic == 0 ? x & other : logic == 1 ? x | other : x ^ other; };
    warp.setPredicate(results.first, lanes, join(first));
    warp.setPredicate(results.second, lanes, join(second));
  };
  auto make = [&]<typename T>(T) {
    return act([=](Warp &warp, Mask lanes) {
      Mask holds = compareLanes(outcomes, [&](unsigned lane) {
        return std::pair(get<T>(warp, a, lane), get<T>(warp, b, lane));
      });
      store(warp, lanes, holds, ~holds);
    });
  };
  if (!type.isFloat())
    return withInteger(d, type, make);
  if (type.format == F64)
    return make(double{});
  if (type.format == F32 && !flush)
    return make(float{});
  if (type.format == Bf16)
    d.requireTarget(90);
  return act([=](Warp &warp, Mask lanes) {
    auto half = [&](unsigned shift) {
      return compareLanes(outcomes, [&](unsigned lane) {
        auto read = [&](Reg reg) {
          float value = decodeFloat(type.format, warp.at(reg)[lane] >> shift);
          return flush ? flushSubnormal(value) : value;
        };
        return std::pair(read(a), read(b));
      });
    };
    Mask low = half(0);
    store(warp, lanes, low, type.pair ? half(16) : ~low);
  });
}

ActionPtr convertAddress(Decoder &d) {
  uint64_t window = d.take("to") ? -windowOf(d.space()) : windowOf(d.space());
  d.expect("u64");
  Reg result = d.result(B64), from = d.source(B64);
  return lanewise<uint64_t>([=](uint64_t address) { return address + window; }, result, from);
}

} // namespace

ActionPtr decodeMove(Decoder &d) {
  if (d.mnemonic == "mov")
    return move(d);
  if (d.mnemonic == "selp")
    return select(d);
  if (d.mnemonic == "setp")
    return compare(d);
  return d.mnemonic == "cvta" ? convertAddress(d) : nullptr;
}

} // namespace ptxsim
