// Which tiles a block of attention streams past its own rows.
#pragma once

#include "codegen/ptx/common/Attention.h"

namespace nc::ptx {

/// The first `leading` tiles, and then those from `leading + skipped` on; or those of a list.
struct TileRange {
  /// A step past the end gives some tile that must not be read.
  Int at(GpuCode &code, Int step) const;

  Int count, leading, skipped;
  /// The count and then the tiles, in global memory.
  llvm::Value *list = nullptr;
};

class TileWalk {
public:
  /// A block owns `owned` queries, or keys, and a tile has `streamed` of the others.
  TileWalk(const AttentionProblem &problem, bool ownsKeys, int64_t owned, int64_t streamed)
      : problem(problem), ownsKeys(ownsKeys), owned(owned), streamed(streamed) {}

  /// If the op has live tiles, adds a phase that lists them for each block. All of a block's warps
  /// then agree on its steps, and can fetch ahead.
  void skipDeadTiles(KernelBuilder &builder);

  /// For the rows from `first` on, in a head of the side that is owned.
  TileRange of(Phase &phase, const Index &batch, const Index &head, Int first) const;

private:
  /// The tiles that the op's range of keys leaves.
  TileRange inRange(GpuCode &code, Int first) const;
  llvm::Value *isLive(Phase &phase, const Index &batch, const Index &head, Int firstOwn,
                      Int firstStreamed) const;
  int64_t runs() const { return ceilDiv((ownsKeys ? problem.k : problem.q).length, owned); }
  int64_t listLength() const {
    return 1 + ceilDiv((ownsKeys ? problem.q : problem.k).length, streamed);
  }

  const AttentionProblem &problem;
  bool ownsKeys;
  int64_t owned, streamed;
  /// [batches, heads, runs, list], where rows and heads that share a mask share their lists.
  std::optional<Memory> lists;
  int64_t batches = 1, heads = 1;
};

} // namespace nc::ptx
