// Index arithmetic that stays symbolic until a load needs an address.
//
// An index is a sum of multiples of atoms, each with a known range. Views divide and recombine
// indices; with the ranges known, most divisions cancel, and what is left shows whether the lanes
// of a vector lie side by side. With row < 8, v < 2 and lane < 16:
//
//   index                      / 32    % 32
//   32 row + 16 v + lane       row     16 v + lane      one vector load
//   16 row + lane              row/2   16 (row%2) + lane    two new scalar atoms, one vector load
//   24 row + lane              a new vector atom each       a gather
#pragma once

#include "llvm/ADT/SmallVector.h"

#include <compare>
#include <cstdint>

namespace llvm {
class Instruction;
class Value;
} // namespace llvm

namespace nc {

/// The body of a function, loop or branch that is being built.
struct Scope {
  int depth = 0;
  /// New code goes before this. While an inner loop is open, that is before the loop.
  llvm::Instruction *anchor = nullptr;
};

inline Scope *deeper(Scope *a, Scope *b) { return a->depth >= b->depth ? a : b; }

/// A run-time integer in [0, max].
struct Atom {
  enum Kind : uint8_t {
    Scalar,
    /// Each lane's own number.
    Lane,
    /// Anything else that differs between lanes.
    Vector,
    /// A stand-in for reading strides off an index, or something derived from one. Has no value.
    Probe
  };
  Kind kind = Scalar;
  unsigned id = 0;
  int64_t max = 0;
  /// An i64, or a vector of them.
  llvm::Value *value = nullptr;
  /// The lanes that count; null for all.
  llvm::Value *mask = nullptr;
  Scope *scope = nullptr;
};

class Index {
public:
  struct Term {
    const Atom *atom;
    int64_t factor;
    bool operator==(const Term &) const = default;
    std::strong_ordering operator<=>(const Term &other) const {
      return std::pair(atom->id, factor) <=> std::pair(other.atom->id, other.factor);
    }
  };

  Index(int64_t constant = 0) : constant(constant) {}
  explicit Index(const Atom *atom) {
    if (atom->max > 0)
      terms.push_back({atom, 1});
  }

  friend Index operator+(Index a, const Index &b) {
    a.constant += b.constant;
    for (Term term : b.terms) {
      auto *at = llvm::find_if(a.terms, [&](Term own) { return own.atom->id >= term.atom->id; });
      if (at != a.terms.end() && at->atom == term.atom)
        at->factor += term.factor;
      else
        a.terms.insert(at, term);
    }
    return a;
  }
  friend Index operator-(const Index &a, int64_t b) { return a + -b; }
  /// `factor` is not negative.
  friend Index operator*(Index a, int64_t factor) {
    if (factor == 0)
      return {};
    a.constant *= factor;
    for (Term &term : a.terms)
      term.factor *= factor;
    return a;
  }
  bool operator<(const Index &other) const {
    return constant != other.constant ? constant < other.constant : terms < other.terms;
  }

  int64_t min() const { return constant; }
  int64_t max() const {
    int64_t sum = constant;
    for (Term term : terms)
      sum += term.factor * term.atom->max;
    return sum;
  }
  const Term *find(Atom::Kind kind) const {
    const Term *at = llvm::find_if(terms, [&](Term term) { return term.atom->kind == kind; });
    return at == terms.end() ? nullptr : at;
  }
  /// Whether the index differs between lanes.
  bool varies() const { return find(Atom::Lane) || find(Atom::Vector); }
  llvm::Value *mask() const {
    const Term *term = find(Atom::Lane) ? find(Atom::Lane) : find(Atom::Vector);
    return term ? term->atom->mask : nullptr;
  }

  /// In the order of the atoms' ids, with positive factors.
  llvm::SmallVector<Term, 4> terms;
  int64_t constant = 0;
};

} // namespace nc
