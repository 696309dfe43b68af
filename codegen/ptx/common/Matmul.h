// What the schedules of a matmul share: its sizes and operands, and what becomes of its sums.
#pragma once

#include "codegen/ptx/common/Operand.h"

namespace nc::ptx {

struct MatmulProblem {
  /// Adds the phases that prepare the operands, if they need any.
  MatmulProblem(KernelBuilder &builder, MatmulOp op);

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

/// Where the sums of a matmul go. With one split they pass straight through the ops that follow in
/// the kernel. With more they go to the workspace, and a later phase adds them in order.
class Epilogue {
public:
  /// Takes over the pending results that it computes. Call `KernelBuilder::finish` for the rest.
  Epilogue(KernelBuilder &builder, MatmulOp op, int64_t splits);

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
