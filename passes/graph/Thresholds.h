// The comparisons of a score function that are thresholds on the query i, the key j, or i - j.
//
// These draw straight lines across the scores, and a mask of them is constant between the lines.
// So what holds next to each point where two lines meet holds everywhere, whatever the lengths.
#pragma once

#include "dialect/Ops.h"
#include "dialect/ir/KeyRange.h"

#include <set>

namespace nc {

/// `query * i + key * j + constant`.
struct Linear {
  double query = 0, key = 0, constant = 0;

  bool isConstant() const { return query == 0 && key == 0; }
  Linear times(double n) const { return {query * n, key * n, constant * n}; }
  Linear plus(const Linear &x) const {
    return {query + x.query, key + x.key, constant + x.constant};
  }
};

struct Point {
  int64_t query, key;
};

bool sees(const KeyRange &range, Point point);

class Thresholds {
public:
  /// The third argument of `score` is the query's index.
  Thresholds(mlir::Block &score, int64_t queries, int64_t keys);

  /// Empty unless `value` holds a form with no rounding and no wrapping.
  std::optional<Linear> formOf(mlir::Value value) const;
  std::optional<Linear> difference(CompareOp op) const;

  /// Draws the line of `op`. False if it is no threshold, or one too many.
  bool add(CompareOp op);
  void add(const KeyRange &range);
  /// For a comparison that was added.
  bool holds(CompareOp op, Point point) const;

  /// Points, row by row, that include the corners of each area between the lines.
  llvm::SmallVector<Point> corners() const;
  /// The only range that could be equal to a mask of these thresholds.
  KeyRange guessRange(llvm::function_ref<bool(Point)> isSeen) const;

private:
  std::optional<Linear> linearOf(mlir::Operation *op) const;
  bool isExact(const Linear &form, mlir::Value value) const;

  int64_t queries, keys;
  llvm::DenseMap<mlir::Value, Linear> linear;
  struct {
    std::set<int64_t> queries, keys, distances;
  } lines;
};

} // namespace nc
