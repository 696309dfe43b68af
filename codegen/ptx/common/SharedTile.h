// Matrices in shared memory, and copies into them.
//
// The 32 banks hold eight chunks of 16 bytes. `ldmatrix` reads the same chunk of eight rows at
// once, so those must fall in eight different places. A swizzled tile moves chunk c of row r to c ^
// r:
//
//   row 0:  0 1 2 3 4 5 6 7
//   row 1:  1 0 3 2 5 4 7 6
//   row 2:  2 3 0 1 6 7 4 5    and so on. Rows of four or two chunks use r / 2 or r / 4.
//
// Other tiles get the same effect from rows that are an odd number of chunks apart.
#pragma once

#include "codegen/ptx/common/KernelBuilder.h"

namespace nc::ptx {

/// The part of a matrix in global memory that goes into a tile. It is not empty.
struct GlobalTile {
  llvm::Value *corner = nullptr;
  int64_t rowBytes = 0;
  /// How far the matrix reaches from the corner, where that may be less than the tile's size. The
  /// rest of the tile is filled with zeros.
  std::optional<Int> rows, columns;
};

class SharedTile {
public:
  SharedTile() = default;
  /// A row is a whole number of chunks. Tiles of bf16 are swizzled where their rows allow it.
  SharedTile(int64_t rows, int64_t columns, int64_t elementBytes);

  int64_t bytes() const { return roundUp(rows * stride, 128); }
  /// The same layout, at an address that is a multiple of 128.
  SharedTile at(Int address) const;

  /// The address of chunk `chunk + moreChunks` in row `row + moreRows`. In a swizzled tile
  /// `moreRows` is a multiple of 8, and the two chunk numbers have no bit in common.
  Int address(Int row, int64_t moreRows, Int chunk, int64_t moreChunks) const;

  /// All threads of the block start copying, unless `enabled` is false.
  void copy(Phase &phase, const GlobalTile &from, llvm::Value *enabled = nullptr) const;

  int64_t rows = 0, columns = 0, elementBytes = 0;
  /// Bytes from one row to the next.
  int64_t stride = 0;
  Int base;

private:
  int64_t chunks = 0;
  bool swizzled = false;
};

/// Closes a group of this thread's copies.
void commitCopies(GpuCode &code);
/// Waits until all but the last `groups` groups have landed, and then for the block. Whatever was
/// read before this may be overwritten after it.
void awaitCopies(GpuCode &code, int64_t groups);

} // namespace nc::ptx
