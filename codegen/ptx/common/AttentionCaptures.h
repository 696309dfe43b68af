// The gradients of the tensors that attention's score reads, without atomics.
//
// Threads that may meet at an element each add to a copy of their own, and a last phase sums the
// copies in order. By the axes that a gradient has, besides the batch, the head and a lookup's row:
//
//   axes               blocks own   copies of an element
//   query and key      queries      1, the result itself
//   query, or key      that axis    4, for the lanes that share a line
//   neither            queries      one for each thread that works on the head
//   a lookup by p - j  queries      one of each distance for each block, which sums its diagonals
#pragma once

#include "codegen/ptx/common/AttentionGradient.h"

namespace nc::ptx {

/// The gradients that one phase finds, whose blocks own queries or keys.
class CaptureGradients {
public:
  CaptureGradients(const GradientProblem &problem, bool ownsKeys);

  bool empty() const { return sums.empty(); }
  /// What a block that owns so many rows needs for tiles of so many.
  int64_t sharedBytes(int64_t owned, int64_t streamed) const;

  /// Makes room, and adds the phases that fill it with zeros. Returns among how many blocks the
  /// `runs` of a head's rows are to be split, which keeps the copies linear in the length.
  int64_t start(KernelBuilder &builder, int64_t runs, int64_t threads);
  /// Adds the phases that sum the copies.
  void finish(KernelBuilder &builder) const;

  /// Where a block is.
  struct Tile {
    Index batch, head, split;
    /// The block's first row, and the tile's first column.
    Int firstOwn, firstStreamed;
    int64_t owned, streamed;
    /// `sharedBytes` of shared memory.
    Int shared;
  };
  /// All threads of a block add what they have of a tile.
  void add(Phase &phase, const Tile &tile, llvm::ArrayRef<LearnedTerms> terms) const;

private:
  struct Sum {
    /// Its place in `learned`.
    size_t which = 0;
    llvm::ArrayRef<int64_t> shape;
    /// For a lookup by distance: the number of the distance at which its index is 0.
    std::optional<int64_t> firstDistance;
    int64_t copies = 1;
    Memory parts, result;

    int axes() const { return (shape[QueryAxis] > 1 ? 1 : 0) + (shape[KeyAxis] > 1 ? 1 : 0); }
  };

  /// Distance number 0 is that of the first query from the last key.
  int64_t distances() const { return problem.q.length + problem.k.length - 1; }
  /// What one copy holds for one head.
  int64_t runOf(const Sum &sum) const {
    return sum.firstDistance ? distances() : product(sum.shape.drop_front(QueryAxis));
  }
  void addElements(Phase &phase, const Tile &tile, const Sum &sum,
                   llvm::ArrayRef<LearnedTerms> terms) const;
  void addDiagonals(Phase &phase, const Tile &tile, const Sum &sum,
                    llvm::ArrayRef<LearnedTerms> terms) const;
  void sumCopies(KernelBuilder &builder, const Sum &sum) const;

  const GradientProblem &problem;
  llvm::SmallVector<Sum, 2> sums;
};

} // namespace nc::ptx
