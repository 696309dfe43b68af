// What the schedules of a matmul share: its sizes and operands, and what becomes of its sums.
#pragma once

#include "codegen/ptx/common/Operand.h"

namespace nc::ptx {

struct MatmulProblem {
  MatmulProblem(const KernelBuilder &builder, MatmulOp op);

  /// For a schedule of tiles: adds the phases that prepare the operands, if they need any.
  void stage(KernelBuilder &builder);
  bool tensorCores() const { return lhs.elementBytes <= 2; }
  Shape lhsShape() const;

  /// The address of an element of lhs, or of rhs. Its lines are rows in one and columns in the
  /// other.
  llvm::Value *at(Phase &phase, const Operand &operand, const Index &batch, const Index &line,
                  const Index &along) const;

  MatmulOp op;
  Shape batchShape;
  int64_t batches, depth, columns, rows;
  /// [batch..., rows, depth] and [batch..., depth, columns].
  Operand lhs, rhs;
};

/// Split-K deals the steps along the depth out to so many blocks at most.
constexpr int64_t MostSplitK = 32;
Domain splitKDomain(int64_t steps);
void requireWholeSplits(KernelBuilder &builder, int64_t steps, int64_t splitK);

/// Decides settings that a cost model judges together. A `Tiling` holds 0 for those still open, and
/// `fastest` fills these in. It runs only when one must be picked, and again after one that was
/// given departs from its answer.
template <typename Tiling> class JointChoice {
public:
  JointChoice(Choices &choices, std::function<Tiling(const Tiling &)> fastest)
      : choices(choices), fastest(std::move(fastest)) {}

  void number(llvm::StringRef key, int64_t Tiling::*field, const Domain &valid) {
    settle(field, choices.number(key, valid, [&] { return pick(field); }));
  }
  /// For a flag, which is open while it is empty.
  void flag(llvm::StringRef key, std::optional<bool> Tiling::*field) {
    settle(field, {choices.flag(key, true, [&] { return *pick(field); })});
  }

  Tiling decided;

private:
  template <typename T> T pick(T Tiling::*field) {
    if (!best)
      best = fastest(decided);
    return (*best).*field;
  }
  template <typename T> void settle(T Tiling::*field, T value) {
    decided.*field = value;
    if (best && (*best).*field != value)
      best.reset();
  }

  Choices &choices;
  std::function<Tiling(const Tiling &)> fastest;
  std::optional<Tiling> best;
};

/// Where the sums of a matmul go. Without split-K they pass straight through the ops that follow in
/// the kernel. With it they go to the workspace, and a later phase adds them in order.
class Epilogue {
public:
  /// Takes over the pending results that it computes. Call `KernelBuilder::finish` for the rest.
  Epilogue(KernelBuilder &builder, MatmulOp op, int64_t splitK);

  /// Takes sums, or vectors of them, at indices of the matmul's result.
  void consume(Phase &phase, const Index &split, llvm::ArrayRef<Index> indices,
               llvm::ArrayRef<llvm::Value *> sums) const;

  /// Elements in a vector, or 1.
  int64_t lanes;
  /// How many vectors a thread should hand over at once.
  int64_t atOnce = 8;

private:
  MatmulOp op;
  llvm::SmallVector<Store> stores;
  std::optional<Memory> partial;
};

} // namespace nc::ptx
