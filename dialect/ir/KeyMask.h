// Attention's mask, defined once.
//
// Query i stands at the position p = i + offset. With `causal window 3 leading 1` it sees:
//
//        j = 0 1 2 3 4 5
//   p = 2    x x x . . .
//   p = 3    x x x x . .
//   p = 4    x . x x x .      a row is [0, leading) and [begin, end)
//   p = 5    x . . x x x
//
// `sees` is the definition, and the other answers let kernels skip work. Each is written over
// `Ints`, which says how integers are computed: at once (HostInts), by ops of the dialect
// (Decompose.cpp) or by a kernel's instructions (codegen/emit/CodeMask.h).
#pragma once

#include "dialect/ir/KeyRange.h"

namespace nc {

/// What a mask asks of its `Ints`. One that serves only some answers may leave out the rest.
struct HostInts {
  using Int = int64_t;
  using Bool = bool;

  static Int like(Int, int64_t number) { return number; }
  static Int plus(Int a, int64_t b) { return a + b; }
  static Int minus(Int a, Int b) { return a - b; }
  static Int least(Int a, Int b) { return std::min(a, b); }
  static Int most(Int a, Int b) { return std::max(a, b); }
  static Int pick(Bool condition, Int a, Int b) { return condition ? a : b; }
  static Bool less(Int a, Int b) { return a < b; }
  static Bool atLeast(Int a, Int b) { return a >= b; }
  /// `a >= b`, where `a - b` does not overflow and may be at hand.
  static Bool reaches(Int a, Int b) { return a >= b; }
  static Bool both(Bool a, Bool b) { return a && b; }
  static Bool either(Bool a, Bool b) { return a || b; }
};

template <typename Ints> class KeyMask {
public:
  using Int = typename Ints::Int;
  using Bool = typename Ints::Bool;
  /// Empty where the range alone settles the answer, so that no code is built for it.
  using Test = std::optional<Bool>;

  explicit KeyMask(const KeyRange &range, Ints ints = {}) : range(range), ints(ints) {}

  Int positionOf(Int query) const { return ints.plus(query, range.offset); }

  /// Whether the query at `position` sees `key`. Empty if all do.
  Test sees(Int position, Int key) const {
    Test near;
    if (range.window) {
      near = below(ints.minus(position, key), *range.window);
      if (range.leading > 0)
        near = ints.either(*near, below(key, range.leading));
    }
    return both(range.causal ? Test(ints.reaches(position, key)) : Test(), near);
  }

  /// The same for a vector of positions and one key: only the comparisons are as wide as the
  /// vector. The range must be `trimmed`, so that the sum fits.
  Test seesOneKey(Int positions, Int key) const {
    Test past = range.causal ? Test(ints.atLeast(positions, key)) : Test();
    if (!range.window)
      return past;
    Int limit = ints.plus(key, *range.window);
    if (range.leading > 0)
      limit = ints.pick(below(key, range.leading), ints.like(key, INT32_MAX), limit);
    return both(past, ints.less(positions, limit));
  }

  /// Whether some of `queries` queries does not see some key up to `lastKey`. Empty if all do.
  Test hidesAny(Int firstQuery, int64_t queries, Int firstKey, Int lastKey) const {
    Test ahead = range.causal ? Test(ints.less(positionOf(firstQuery), lastKey)) : Test();
    if (!range.window)
      return ahead;
    Int farthest = ints.minus(ints.plus(firstQuery, queries - 1 + range.offset), firstKey);
    Bool tooFar = ints.atLeast(farthest, ints.like(farthest, *range.window));
    Bool behind = ints.both(tooFar, ints.atLeast(lastKey, ints.like(lastKey, range.leading)));
    return ahead ? ints.either(*ahead, behind) : behind;
  }

  // The keys that a run of queries sees are the leading ones and [keysBegin, keysEnd). A begin may
  // lie past its end.

  Int keysBegin(Int firstQuery) const {
    return range.window ? positive(ints.plus(firstQuery, range.offset + 1 - *range.window))
                        : ints.like(firstQuery, 0);
  }
  Int keysEnd(Int queriesEnd, int64_t keys) const {
    Int all = ints.like(queriesEnd, keys);
    return range.causal ? ints.least(positive(positionOf(queriesEnd)), all) : all;
  }

  /// The keys in [0, leading) and [begin, end), where leading <= begin <= end.
  struct Keys {
    Int leading, begin, end;
  };
  /// Exactly those that a query in [firstQuery, queriesEnd) sees.
  Keys keysOf(Int firstQuery, Int queriesEnd, int64_t keys) const {
    Int end = keysEnd(queriesEnd, keys);
    Int begin = range.window ? ints.least(keysBegin(firstQuery), end) : keysBegin(firstQuery);
    return {ints.least(begin, ints.like(begin, range.leading)), begin, end};
  }

  // The queries that see a run of keys are [queriesBegin, queriesEnd).

  Int queriesBegin(Int firstKey) const {
    return range.causal ? positive(ints.plus(firstKey, -range.offset)) : ints.like(firstKey, 0);
  }
  Int queriesEnd(Int firstKey, int64_t keys, int64_t queries) const {
    Int all = ints.like(firstKey, queries);
    if (!range.window)
      return all;
    Bool isLeading = below(firstKey, range.leading);
    Int end = positive(ints.plus(firstKey, keys - 1 + *range.window - range.offset));
    return ints.pick(isLeading, all, ints.least(end, all));
  }

private:
  Bool below(Int x, int64_t limit) const { return ints.less(x, ints.like(x, limit)); }
  Int positive(Int x) const { return ints.most(x, ints.like(x, 0)); }
  Test both(Test a, Test b) const { return a && b ? Test(ints.both(*a, *b)) : a ? a : b; }

  KeyRange range;
  Ints ints;
};

using HostMask = KeyMask<HostInts>;

} // namespace nc
