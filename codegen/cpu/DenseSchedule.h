// How a dense matmul is cut into tasks, chunks and tiles, and how it reads its operands.
#pragma once

#include "codegen/cpu/Matmul.h"

namespace nc::cpu {

struct DenseSchedule {
  /// Rows of a transposed lhs that are copied at once; a multiple of every tile and vector.
  static constexpr int64_t TransposedBand = 48;

  DenseSchedule(const Site &site, MatmulOp op, Choices &choices);

  int64_t rowBlocks() const { return ceilDiv(rows, blockRows); }
  int64_t columnBlocks() const { return ceilDiv(columns, blockColumns); }
  int64_t tasks() const { return batches * rowBlocks() * columnBlocks(); }

  const Target &target;
  MatmulOp op;
  int64_t threads, batches, depth, columns, rows, perUnit;
  /// The argument that holds rhs as panels, if there is one.
  mlir::Value packed;

  /// The register tile. A panel of rhs is as wide.
  int64_t tileRows = 0, width = 0;
  int64_t chunk = 0, blockRows = 0, blockColumns = 0;
  /// Whether the tiles read an operand where it lies, rather than from a copy.
  bool lhsInPlace = false, rhsInPlace = false;
  /// Whether the first tile to read an operand leaves a compact copy for the others.
  bool keepsLhs = false, keepsRhs = false;
  bool prefetches = false;

private:
  void decideTile(Choices &choices);
  void decideChunk(Choices &choices);
  void decideBlocks(const Site &site, Choices &choices);
  void decideReading(const Site &site, Choices &choices);
};

} // namespace nc::cpu
