// The keys that each query of an attention sees.
#pragma once

#include "mlir/IR/Operation.h"

namespace nc {

/// As `nc.attention` states it. KeyMask.h gives the meaning.
struct KeyRange {
  bool causal = false;
  std::optional<int64_t> window;
  int64_t leading = 0;
  int64_t offset = 0;

  template <typename Op> static KeyRange of(Op op) {
    if constexpr (requires { op.getCausal(); })
      return {op.getCausal(), op.getWindow(), op.getLeading(), op.getOffset()};
    else // Cached attention, whose queries are their positions.
      return {true, op.getWindow(), op.getLeading(), 0};
  }

  bool hidesKeys() const { return causal || window; }

  /// The same mask for these lengths, without a window that hides nothing.
  KeyRange trimmed(int64_t queries, int64_t keys) const {
    bool hides = window && *window < offset + queries && leading < keys;
    return {causal, hides ? window : std::nullopt, std::min(leading, keys), offset};
  }

  /// The most of `keys` that one query sees.
  int64_t mostKeys(int64_t keys) const {
    return causal && window ? std::min(keys, *window + leading) : keys;
  }
};

/// A finite mask that stays in a score region. It gives the keys outside `range` the weight 0
/// while no dot product is larger than 2^safeExponent, so a kernel that checks this may skip them.
struct FiniteMask {
  static constexpr llvm::StringLiteral Name = "nc.finite_mask";
  /// The exponent where a row may see no key. The range then serves only to count FLOPs.
  static constexpr int Unproved = 0;

  static std::optional<FiniteMask> of(mlir::Operation *op) {
    auto numbers = op->getAttrOfType<mlir::DenseI64ArrayAttr>(Name);
    if (!numbers || numbers.size() != 5)
      return std::nullopt;
    std::optional<int64_t> window = numbers[1] ? std::optional(numbers[1]) : std::nullopt;
    return FiniteMask{{numbers[0] != 0, window, numbers[2], numbers[3]},
                      static_cast<int>(numbers[4])};
  }

  void noteOn(mlir::Operation *op) const {
    op->setDiscardableAttr(
        Name, mlir::DenseI64ArrayAttr::get(op->getContext(),
                                           {range.causal, range.window.value_or(0), range.leading,
                                            range.offset, safeExponent}));
  }

  KeyRange range;
  int safeExponent;
};

/// The keys that count for `nc.attention` or its gradient, unless scores outweigh a finite mask.
template <typename Op> KeyRange usualRange(Op op) {
  std::optional<FiniteMask> mask = FiniteMask::of(op);
  return mask ? mask->range : KeyRange::of(op);
}

} // namespace nc
