#include "codegen/ptx/common/Matmul.h"

using llvm::Value;

namespace nc::ptx {

MatmulProblem::MatmulProblem(const KernelBuilder &builder, MatmulOp op)
    : op(op), batchShape(shapeOf(op.getRhs()).drop_back(2)), batches(product(batchShape)),
      depth(shapeOf(op.getLhs()).back()), columns(shapeOf(op).back()),
      rows(sizeOf(op) / batches / columns) {
  Shape left = lhsShape();
  // Tensor cores read FP8 only along the depth. Anywhere else it becomes bf16, which is exact.
  if (builder.target.hasFp8() && op.getReads() == Precision::BF16) {
    auto a = Operand::findFp8(builder, op.getLhs(), left, false);
    auto b = Operand::findFp8(builder, op.getRhs(), shapeOf(op.getRhs()), true);
    if (a && b) {
      lhs = *a;
      rhs = *b;
      return;
    }
  }
  lhs = Operand::find(builder, op.getLhs(), left, op.getReads(), Operand::Order::Either);
  rhs = Operand::find(builder, op.getRhs(), shapeOf(op.getRhs()), op.getReads(),
                      Operand::Order::Either);
}

Shape MatmulProblem::lhsShape() const {
  Shape shape = batchShape;
  shape.append({rows, depth});
  return shape;
}

void MatmulProblem::stage(KernelBuilder &builder) {
  lhs.stage(builder, op.getLhs(), lhsShape(), op.getReads());
  rhs.stage(builder, op.getRhs(), shapeOf(op.getRhs()), op.getReads());
  builder.info.tensorCores = tensorCores();
}

Value *MatmulProblem::at(Phase &phase, const Operand &operand, const Index &batch,
                         const Index &line, const Index &along) const {
  llvm::SmallVector<Index> position(batchShape.size());
  Index rest = batch;
  for (size_t axis : llvm::reverse(llvm::seq(batchShape.size())))
    std::tie(rest, position[axis]) = phase.code.divide(rest, batchShape[axis]);
  if (&operand == &lhs)
    position.append({line, along});
  else
    position.append({along, line});
  return operand.at(phase, position);
}

Domain splitKDomain(int64_t steps) { return Domain::between(1, std::min(steps, MostSplitK)); }

void requireWholeSplits(KernelBuilder &builder, int64_t steps, int64_t splitK) {
  int64_t each = ceilDiv(steps, splitK);
  builder.require(ceilDiv(steps, each) == splitK,
                  "split_k must leave no part empty, but " + llvm::Twine(ceilDiv(steps, each)) +
                      " parts of " + llvm::Twine(each) + " steps already cover the depth's " +
                      llvm::Twine(steps));
}

} // namespace nc::ptx
