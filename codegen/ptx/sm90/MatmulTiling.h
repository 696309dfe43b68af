// The schedule of a matmul on `wgmma`: its settings, their rules and their cost model.
#pragma once

#include "codegen/ptx/common/Matmul.h"
#include "codegen/ptx/sm90/Pipeline.h"

namespace nc::ptx::sm90 {

/// A warp turns 16 rows of so many columns at a time into rows of memory.
constexpr int64_t BandColumns = 64;
constexpr int64_t BandBytes = 16 * BandColumns * 4;
constexpr int64_t ConsumerWarps = Consumers * GroupThreads / WarpSize;

/// Tensor cores keep about 14 bits of a sum of FP8 products. A block that takes more steps than
/// this adds up short runs of them instead, in a second set of registers.
constexpr int64_t MostFp8Steps = 32;

struct MatmulTiling {
  /// Of the result, for one block.
  int64_t rows = 0, columns = 0;
  /// Whether each consumer takes whole tiles, and not half of each.
  std::optional<bool> pingPong;
  int64_t splitK = 0;
  /// The persistent blocks that share the tiles.
  int64_t blocks = 0;
  int64_t stages = 0;
  /// Blocks that run together cover a patch of so many tiles down, and share operands in the L2.
  int64_t patchRows = 0;

  int64_t consumerRows() const { return *pingPong ? rows : rows / Consumers; }
};

/// What follows from a problem and a tiling.
struct TiledMatmul {
  int64_t tileDepth() const { return SwizzleBytes / problem.lhs.elementBytes; }
  int64_t rowTiles() const { return ceilDiv(problem.rows, tiling.rows); }
  int64_t columnTiles() const { return ceilDiv(problem.columns, tiling.columns); }
  /// The tiles of all matrices and all parts of the depth.
  int64_t items() const { return tiling.splitK * problem.batches * rowTiles() * columnTiles(); }
  int64_t allSteps() const { return ceilDiv(problem.depth, tileDepth()); }
  /// Of one item. The last part may reach past the depth, where the tiles are zero.
  int64_t steps() const { return ceilDiv(allSteps(), tiling.splitK); }
  bool inRuns() const { return problem.lhs.elementBytes == 1 && steps() > MostFp8Steps; }

  const MatmulProblem &problem;
  MatmulTiling tiling;
};

/// The arguments that the epilogue reads an element of for each sum.
llvm::SmallVector<mlir::BlockArgument> epilogueInputs(KernelBuilder &builder,
                                                      const MatmulProblem &problem);

MatmulTiling decideMatmul(KernelBuilder &builder, const MatmulProblem &problem);

} // namespace nc::ptx::sm90
