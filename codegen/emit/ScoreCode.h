// Attention's score function in a kernel's instructions, for any target.
#pragma once

#include "codegen/emit/Emitter.h"
#include "dialect/ir/Attention.h"

namespace nc {

/// One score, or a vector of them.
struct ScorePlace {
  /// Where captures are read. Each must lie within its axis; none is used without captures.
  Index batch, head, query, key;
  /// The region's first arguments: the dot product, the head, `p` and `j`.
  std::array<llvm::Value *, FirstCapture> arguments;
  /// The number of keys, and `p - query` if that is a constant. With both, a lookup by distance
  /// needs no gather.
  int64_t keys = 0;
  std::optional<int64_t> offset;
};

/// Builds the region at one place. `elements` puts each load in the outermost scope that it can.
class ScoreCode {
public:
  ScoreCode(Code &code, Emitter &elements, const ScoreFunction &function, const Bounds &bounds,
            const ScorePlace &place);

  /// Any value of the region: a scalar where nothing that it is made from is a vector.
  llvm::Value *operator[](mlir::Value value) const { return values.at(value); }
  /// What the region read of a capture, in a tensor of that capture's or its gradient's shape.
  Index indexIn(llvm::ArrayRef<int64_t> shape, int64_t capture) const;

private:
  Index indexOfLookup(GatherOp lookup);

  Code &code;
  ScorePlace place;
  llvm::DenseMap<mlir::Value, llvm::Value *> values;
  llvm::SmallDenseMap<int64_t, Index> lookups;
};

/// Whether the `live` operand allows a weight anywhere in a block of scores, as an i1. The block is
/// not empty and lies within the scores; its bounds are i64, and each end is exclusive.
llvm::Value *isAnyLive(Code &code, Emitter &elements, mlir::Value live, const Index &batch,
                       const Index &head, llvm::Value *firstQuery, llvm::Value *queriesEnd,
                       llvm::Value *firstKey, llvm::Value *keysEnd);

} // namespace nc
