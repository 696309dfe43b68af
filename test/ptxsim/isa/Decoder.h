// Turns statements into actions. Each family of instructions takes the modifiers and operands that
// it understands, and whatever is left over is an error.
#pragma once

#include "test/ptxsim/isa/Formats.h"
#include "test/ptxsim/isa/Syntax.h"
#include "test/ptxsim/machine/Block.h"

namespace ptxsim {

struct Type {
  /// 'b', 'u', 's', 'f' or 'p'.
  char kind;
  /// Of the whole, if it is a pair.
  unsigned bits;
  Format format{};
  bool pair = false;

  bool isFloat() const { return kind == 'f'; }
  bool isSigned() const { return kind == 's'; }
};

constexpr Type Predicate{'p', 1}, B32{'b', 32}, B64{'b', 64}, Single{'f', 32, F32};

struct Address {
  Reg base;
  uint64_t offset;

  uint64_t of(const Warp &warp, unsigned lane) const {
    return base.bits == 64 ? warp.at<uint64_t>(base)[lane] + offset
                           : static_cast<uint32_t>(warp.at(base)[lane] + offset);
  }
  Lanes<uint64_t> of(const Warp &warp) const {
    Lanes<uint64_t> result;
    for (unsigned lane = 0; lane < 32; ++lane)
      result[lane] = of(warp, lane);
    return result;
  }
};

/// Where a state space lies among generic addresses.
constexpr uint64_t windowOf(Space space) {
  return space <= Space::Global ? 0 : static_cast<uint64_t>(space) << 32;
}
constexpr Space spaceOf(uint64_t generic) {
  uint64_t window = generic >> 32;
  return window >= 2 && window <= 4 ? static_cast<Space>(window) : Space::Global;
}

class KernelBuilder;
using ActionPtr = std::unique_ptr<Action>;

class Decoder {
public:
  Decoder(KernelBuilder &builder, const Statement &statement);

  [[noreturn]] void refuse(std::string_view why) const;
  /// 90 stands for sm_90, and 91 for sm_90a.
  void requireTarget(unsigned target) const;

  bool take(std::string_view modifier);
  void expect(std::string_view modifier);
  /// The position in `choices` of the modifier that is there, or -1.
  int choose(std::initializer_list<std::string_view> choices);
  int chooseOne(std::initializer_list<std::string_view> choices);
  /// Takes the first modifier that starts so, and returns the rest of it.
  std::string_view takePrefixed(std::string_view prefix);
  /// Takes the first type that is left.
  Type type();
  Space space();

  size_t operandCount() const { return statement.operands.size(); }
  bool atEnd() const { return used == operandCount(); }
  const Term &peek() const;
  /// Operands are taken in order.
  const Term &next();
  /// With `wider`, the register may be wider than the type, as in ld, st and cvt.
  Reg place(const Term &term, Type type, bool wider = false);
  Reg source(Type type) { return place(next(), type); }
  Reg result(Type type, bool wider = false);
  /// Of the form `a` or `a|p`.
  std::pair<Reg, Reg> resultAndPredicate(Type type);
  /// A list in braces, or one operand if `count` is 1. A sink gives a null register.
  std::vector<Reg> list(size_t count, Type type, bool wider = false);
  Address address();
  uint64_t immediate();
  unsigned label();
  std::vector<unsigned> labels();
  /// The numbers under which the checks for wgmma know the registers of a list.
  std::vector<uint32_t> watchedIds(const Term &list) const;

  void finish() const;

  std::string_view mnemonic;
  Instruction instruction;
  InstructionNotes notes;

private:
  unsigned findLabel(std::string_view name);

  KernelBuilder &builder;
  const Statement &statement;
  std::vector<std::string_view> modifiers;
  size_t used = 0;
};

/// `body(warp, lanes)` returns a Flow or nothing.
template <typename F> ActionPtr act(F body) {
  struct Closure final : Action {
    explicit Closure(F body) : body(std::move(body)) {}
    Flow run(Warp &warp, Mask lanes) const override {
      if constexpr (std::is_void_v<decltype(body(warp, lanes))>) {
        body(warp, lanes);
        return Flow::Next;
      } else {
        return body(warp, lanes);
      }
    }
    F body;
  };
  return ActionPtr(new Closure(std::move(body)));
}

inline ActionPtr doNothing() {
  return act([](Warp &, Mask) {});
}

template <typename T> T fromLane(Lane<T> bits) {
  if constexpr (std::is_floating_point_v<T>)
    return std::bit_cast<T>(bits);
  else
    return static_cast<T>(bits);
}

template <typename T> Lane<T> toLane(T value) {
  if constexpr (std::is_floating_point_v<T>)
    return std::bit_cast<Lane<T>>(value);
  else
    return static_cast<Lane<T>>(value);
}

template <typename T> T get(const Warp &warp, Reg reg, unsigned lane) {
  return fromLane<T>(warp.at<T>(reg)[lane]);
}

/// Evaluates `value(lane)` for every lane, which vectorizes, and keeps the results of `lanes`.
template <typename F> void assign(const Warp &warp, Reg result, Mask lanes, F value) {
  using T = decltype(value(0u));
  alignas(64) Lane<T> values[32];
  for (unsigned lane = 0; lane < 32; ++lane)
    values[lane] = toLane(value(lane));
  Lane<T> *to = warp.at<T>(result);
  if (lanes == AllLanes)
    std::memcpy(to, values, sizeof values);
  else
    for (unsigned lane = 0; lane < 32; ++lane)
      to[lane] = lanes >> lane & 1 ? values[lane] : to[lane];
}

/// result = f(sources...), where the sources have the types S.
template <typename... S, typename F, typename... R>
ActionPtr lanewise(F f, Reg result, R... sources) {
  return act([=](Warp &warp, Mask lanes) {
    assign(warp, result, lanes, [&](unsigned lane) { return f(get<S>(warp, sources, lane)...); });
  });
}

/// Calls `make` with a zero of the C++ type that stands for an integer type.
template <typename F> ActionPtr withInteger(Decoder &decoder, Type type, F make) {
  if (type.bits == 16 && !type.isFloat())
    return type.isSigned() ? make(int16_t{}) : make(uint16_t{});
  if (type.bits == 32 && !type.isFloat())
    return type.isSigned() ? make(int32_t{}) : make(uint32_t{});
  if (type.bits == 64 && !type.isFloat())
    return type.isSigned() ? make(int64_t{}) : make(uint64_t{});
  decoder.refuse("this type is not simulated here");
}

/// Keeps the low bits that `type` has, and extends them as it says.
inline uint64_t extend(uint64_t bits, Type type) {
  unsigned spare = 64 - type.bits;
  return type.isSigned() ? static_cast<int64_t>(bits << spare) >> spare : bits << spare >> spare;
}

/// The value of an operand that must be the same in all of `lanes`.
uint64_t uniform(const Warp &warp, Reg reg, Mask lanes);
void requireFullWarp(Mask lanes);

// The families. Each returns null for a mnemonic that is not its own.
ActionPtr decodeInteger(Decoder &decoder, Type type);
ActionPtr decodeFloat(Decoder &decoder, Type type);
ActionPtr decodeMove(Decoder &decoder);
ActionPtr decodeConvert(Decoder &decoder);
ActionPtr decodeMemory(Decoder &decoder);
ActionPtr decodeControl(Decoder &decoder);
ActionPtr decodeMatrix(Decoder &decoder);
ActionPtr decodeAsync(Decoder &decoder);

/// `globals` has the address of each of the module's variables in global memory.
std::shared_ptr<Kernel> decodeKernel(const ModuleSyntax &module, const EntrySyntax &entry,
                                     std::shared_ptr<const std::string> source,
                                     const std::map<std::string_view, uint64_t> &globals);

} // namespace ptxsim
