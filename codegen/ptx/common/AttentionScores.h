// The score function on a warp's fragment of dot products, with the tensors that it reads.
#pragma once

#include "codegen/emit/ScoreCode.h"
#include "codegen/ptx/common/Attention.h"

namespace nc::ptx {

struct Score {
  /// What the region yields. If it only scales, just the dot product: see
  /// `AttentionProblem::scale`.
  Code::Values yielded;
  /// Empty if the region only scales.
  std::optional<ScoreCode> code;
};

/// Made before the loop over the tiles, which is where captures without the streamed axis are read.
/// Lines past the end of an axis read what its last one does.
class FragmentScores {
public:
  /// The warp owns `lines` queries, or keys, from `firstOwn` on.
  FragmentScores(Phase &phase, const AttentionProblem &problem, bool ownsKeys, const Index &batch,
                 Int firstOwn, int64_t lines);

  /// Goes to the tile that `dots` are of. `head` is the queries'.
  void enter(const Fragment &dots, const Index &head, Int firstStreamed);
  /// `row` and `column` are the thread's own numbers for this query and key.
  Score at(llvm::Value *dot, Int head, Int query, Int key, int64_t row, int64_t column);

private:
  GpuCode &code;
  WarpProduct warp;
  const AttentionProblem &problem;
  bool ownsKeys;
  Emitter elements;
  Index batch, head;
  /// Empty without captures.
  llvm::SmallVector<Index> rows, columns;
};

} // namespace nc::ptx
