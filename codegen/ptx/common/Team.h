// Threads that work on one row together: part of a warp, a warp, or a whole block.
#pragma once

#include "codegen/ptx/common/KernelBuilder.h"

namespace nc::ptx {

/// How a run of elements is dealt to threads. The members of a team take neighbouring units.
struct Spread {
  Spread(llvm::ArrayRef<mlir::Value> roots, int64_t extent);

  /// The team for which a thread gets few enough units of so many tensors to keep in registers.
  int64_t widthFor(int64_t rows, int64_t tensors = 1) const;

  /// Elements in a unit: a vector, or one.
  int64_t lanes = 1;
  /// Equal parts that come from different sources, like the halves of a head in RoPE. A thread
  /// takes the same position in each.
  int64_t parts = 1;
  /// In each part.
  int64_t units = 0;
};

class Team {
public:
  /// Gets some of one thread's positions. With `looped`, this code runs more than once.
  using Body = llvm::function_ref<void(llvm::ArrayRef<Index>, bool looped)>;

  /// `width` is a power of two. A team wider than a warp is the whole block.
  Team(Phase &phase, int64_t width);
  /// States the width of the teams that take so many rows of this length.
  static int64_t decideWidth(KernelBuilder &builder, llvm::StringRef key, int64_t rows,
                             int64_t length, llvm::function_ref<int64_t()> pick);
  static int64_t threadsFor(int64_t width) { return width > WarpSize ? width : 128; }

  /// Each position goes to one member. Short runs are unrolled, so that a row that is read twice
  /// is loaded once.
  void forElements(const Spread &spread, Body body);
  /// Merges `term` over all positions, and gives every member the result.
  llvm::Value *fold(const Spread &spread, Reduction kind, llvm::Type *type,
                    llvm::function_ref<llvm::Value *(const Index &)> term);
  /// An element of a reduction, or null unless all members need that same element here.
  llvm::Value *reduce(Emitter &elements, ReduceOp op, const Index &index);

  const int64_t width;
  Int member;

private:
  bool agreesOn(const Index &index) const;

  Phase &phase;
  GpuCode &code;
  Index memberIndex;
  /// The lanes of the team, where it is part of a warp.
  llvm::Value *mask = nullptr;
  /// Not all members enter open scopes of this depth.
  int divergentDepth = INT_MAX;
};

} // namespace nc::ptx
