// Builds the loop that runs some ops on one slice of rows at a time.
#pragma once

#include "dialect/ir/Build.h"

namespace nc {

struct Slicing {
  /// Rows in all, and in a slice. An input's first axis may hold a run of elements for each row.
  int64_t rows = 1;
  int64_t sliceRows = 1;
  int64_t teams = 1;
  /// Whether the last slice stands after the loop even if it is a full one.
  bool lastApart = false;
};

/// Builds a slice's ops, given its rows, its inputs and the totals so far. Returns the new totals,
/// and then the values to join.
using SliceBody = llvm::function_ref<llvm::SmallVector<mlir::Value>(
    Build &, int64_t rows, mlir::ValueRange slices, mlir::ValueRange totals)>;

/// Returns the totals and the joined values. Rows that do not fill a slice get a shorter one of
/// their own, after the loop.
llvm::SmallVector<mlir::Value> buildSlices(Build &build, Slicing slicing, mlir::ValueRange inputs,
                                           mlir::TypeRange totals, SliceBody body);

} // namespace nc
