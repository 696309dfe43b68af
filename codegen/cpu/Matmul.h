// What the four kinds of matmul share.
#pragma once

#include "codegen/cpu/Packing.h"

namespace nc::cpu {

/// The part of a product that one task computes.
struct BlockSize {
  int64_t rows = 0;
  int64_t columns = 0;
};

/// Finds the blocks that finish soonest, counting the threads that stand idle in the last round.
struct BlockSearch {
  int64_t batches = 1;
  BlockSize whole;
  /// Each side of a block is a multiple of this one's.
  BlockSize step;
  /// Lists the blocks to try. The first wins a tie.
  llvm::function_ref<std::vector<BlockSize>()> candidates;
  /// A task's time in any unit, or infinity if its block does not fit the cache.
  llvm::function_ref<double(BlockSize)> cost;

  /// States block_rows and block_columns.
  BlockSize decide(const Site &site, Choices &choices) const;

private:
  int64_t tasksOf(BlockSize block) const;
  BlockSize fastest(llvm::ArrayRef<BlockSize> blocks, int64_t threads) const;
};

/// Runs the epilogue on a finished part of one product, which lies at `sums`.
void finishProduct(Phase &phase, MatmulOp op, const Index &batch, Span lines, Span across,
                   llvm::Value *sums, int64_t stride);

Generator scheduleDenseMatmul(const Site &site, MatmulOp op, Choices &choices);

/// Skips the zeros of the operand that `op` calls sparse.
Generator scheduleSparseMatmul(const Site &site, MatmulOp op, Choices &choices);

/// Whether `op` is symmetric, and small enough to pack as a whole.
bool canBeGram(const Target &target, MatmulOp op);
/// Whether computing only one triangle pays. Says why.
bool gramPays(const Site &site, MatmulOp op, Choices &choices);
Generator scheduleGram(const Site &site, MatmulOp op, Choices &choices);

/// Whether `op` is marked as streamed, and reads this target's panels from an argument.
bool isStreamed(const Target &target, MatmulOp op);
Generator scheduleStreamedMatmul(const Site &site, MatmulOp op, Choices &choices);

} // namespace nc::cpu
