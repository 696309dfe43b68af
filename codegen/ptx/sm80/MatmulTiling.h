// The schedule of a matmul on `mma.sync` or FMAs: its settings, their rules and their cost model.
#pragma once

#include "codegen/ptx/common/Matmul.h"
#include "codegen/ptx/common/SharedTile.h"

namespace nc::ptx::sm80 {

/// Of each line of an operand, in one stage.
constexpr int64_t StageBytes = 64;

struct MatmulTiling {
  /// Of the result, for one block.
  int64_t rows = 0, columns = 0;
  int64_t splitK = 0;
  /// The block's warps form a grid over its tile.
  int64_t warpsDown = 0, warpsAcross = 0;
  int64_t stages = 0;
  /// Blocks that run together cover a patch of so many tiles down, and share operands in the L2.
  int64_t patchRows = 0;

  /// With 8 more elements a row, both the fragments' stores and the rows' loads of the epilogue
  /// spread over all banks.
  int64_t bandStride() const { return 4 * (columns / warpsAcross + 8); }
  /// A warp's sums go through the epilogue in bands of 16 rows.
  int64_t bandBytes() const { return 16 * bandStride(); }
  /// The bands take the place of the stages.
  int64_t sharedBytes(int64_t stageBytes) const {
    return std::max(stages * stageBytes, warpsDown * warpsAcross * bandBytes());
  }
};

/// The part of the depth that one stage holds.
inline int64_t tileDepthOf(const MatmulProblem &problem) {
  return StageBytes / problem.lhs.elementBytes;
}

/// One stage of so many lines of an operand. If `flipped`, they run along the contiguous axis.
inline SharedTile stageTile(const MatmulProblem &problem, int64_t lines, bool flipped) {
  int64_t depth = tileDepthOf(problem);
  return {flipped ? depth : lines, flipped ? lines : depth, problem.lhs.elementBytes};
}

MatmulTiling decideMatmul(KernelBuilder &builder, const MatmulProblem &problem);

} // namespace nc::ptx::sm80
