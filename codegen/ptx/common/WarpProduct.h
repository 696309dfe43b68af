// Matrix products of one warp: on tensor cores for tiles of bf16, and with FMAs for tiles of f32.
//
// Both keep their sums as `mma.sync` does, so the schedules above them need not know which it is.
// Of each piece of 16 rows and 8 columns, lane 4 g + t holds four elements:
//
//               column 2 t   column 2 t + 1
//   row g            0             1
//   row g + 8        2             3
#pragma once

#include "codegen/ptx/common/SharedTile.h"

namespace nc::ptx {

/// One thread's part of a matrix whose sides are multiples of 16.
struct Fragment {
  Fragment(GpuCode &code, int64_t rows, int64_t columns)
      : ownRows(rows / 8), ownColumns(columns / 4), values(ownRows * ownColumns, code.real(0)) {}

  /// By the thread's own numbering of its rows and columns.
  llvm::Value *&at(int64_t row, int64_t column) { return values[row * ownColumns + column]; }
  llvm::Value *at(int64_t row, int64_t column) const { return values[row * ownColumns + column]; }
  /// Where those lie in the matrix, counted from the thread's first.
  static int64_t rowOffset(int64_t row) { return 8 * row; }
  static int64_t columnOffset(int64_t column) { return column / 2 * 8 + column % 2; }

  int64_t ownRows, ownColumns;
  Code::Values values;
};

/// A factor in shared memory. Its lines are the product's rows, or its columns.
struct Factor {
  SharedTile tile;
  /// The warp's first line; a multiple of its number of lines.
  Int first;
  /// Whether the lines are the tile's columns.
  bool flipped = false;

  int64_t depth() const { return flipped ? tile.rows : tile.columns; }
};

class WarpProduct {
public:
  explicit WarpProduct(Phase &phase)
      : firstRow(phase.lane / 4), firstColumn(phase.lane % 4 * 2), phase(phase), code(phase.code) {}

  /// sums += a * b, over the factors' whole depth.
  void add(Fragment &sums, const Factor &a, const Factor &b);
  /// The same with `a` in registers. For f32 it passes through the warp's rows of `scratch`.
  void add(Fragment &sums, const Fragment &a, const Factor &b, const Factor &scratch);

  // The steps of a product on tensor cores, for a schedule that loads ahead.

  static constexpr int64_t StepDepth = 16;
  enum class Side : uint8_t { Rows, Columns };
  /// Four registers for each 16 of `lines` lines from `first` on.
  Code::Values load(const Factor &factor, Side side, int64_t first, int64_t lines, int64_t step);
  /// `b` is for the columns from `first` on.
  void multiply(Fragment &sums, llvm::ArrayRef<llvm::Value *> a, llvm::ArrayRef<llvm::Value *> b,
                int64_t first = 0);
  /// The same for FP8, of which the registers hold twice the depth.
  void multiplyFp8(Fragment &sums, llvm::ArrayRef<llvm::Value *> a, llvm::StringRef aFormat,
                   llvm::ArrayRef<llvm::Value *> b, llvm::StringRef bFormat);

  /// Of this thread, in a fragment.
  Int firstRow, firstColumn;

private:
  void addStep(Fragment &sums, llvm::ArrayRef<llvm::Value *> a, const Factor &b, int64_t step);
  void addWithFmas(Fragment &sums, const Factor &a, const Factor &b);

  Phase &phase;
  GpuCode &code;
};

} // namespace nc::ptx
