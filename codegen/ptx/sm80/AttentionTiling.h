// How a phase of attention or its gradient divides its work, on `mma.sync` or FMAs.
#pragma once

#include "codegen/ptx/common/KernelBuilder.h"

namespace nc::ptx::sm80 {

struct AttentionTiling {
  int64_t warps, warpRows;
  /// Rows in a tile that streams past, and the gradient's stages of such tiles.
  int64_t streamed, stages = 2;

  int64_t owned() const { return warps * warpRows; }
};

/// What a phase asks of its tiling.
struct AttentionNeeds {
  /// `preferred`, shrunk to the lengths and until it fits the shared memory.
  AttentionTiling fitted(const Target &target) const;
  /// States `warps`, `warp_rows`, the tile and, if it has any, `stages`, after `prefix`.
  AttentionTiling decide(KernelBuilder &builder, const std::string &prefix, bool hasStages) const;

  bool ownsKeys;
  int64_t ownLength, streamedLength;
  /// For each own row: the columns of its results, and the matrices of scores held beside them.
  int64_t summed, scoreTiles;
  AttentionTiling preferred;
  std::function<int64_t(const AttentionTiling &)> sharedBytes;
};

} // namespace nc::ptx::sm80
