#include "dialect/analysis/Kernels.h"
#include "dialect/ir/Decoding.h"
#include "passes/Passes.h"
#include "passes/Rules.h"
#include "passes/graph/Simplify.h"

using namespace mlir;

namespace nc {
#define GEN_PASS_DEF_SKIPZEROS
#include "passes/Passes.h.inc"

namespace {

constexpr llvm::StringLiteral Rule = "skip-zeros";

bool isZero(Value value) { return splatValue(value) == 0.0; }

/// Whether `condition` asks for the sign of a number that the model computed.
bool testsSign(Value condition) {
  auto compare = stripReshapes(condition).getDefiningOp<CompareOp>();
  return compare && compare.getPredicate() != Predicate::Eq &&
         compare.getPredicate() != Predicate::Ne &&
         typeOf(compare->getOperand(0)).getElementType().isF32() &&
         llvm::any_of(compare->getOperands(), isZero);
}

/// Whether `op` gives zero for every number of one sign, or keeps the zeros of such an operand.
bool isRectified(Operation *op, const llvm::DenseSet<Value> &rectified) {
  auto known = [&](Value value) { return rectified.contains(value); };
  if (isa<MaxOp, MinOp>(op))
    return llvm::any_of(op->getOperands(), isZero);
  if (isa<SelectOp>(op))
    return testsSign(op->getOperand(0)) && llvm::any_of(op->getOperands().drop_front(), isZero);
  if (isa<MulOp>(op))
    return llvm::any_of(op->getOperands(), known);
  if (isa<ConvertOp>(op) && testsSign(op->getOperand(0)))
    return true;
  return ((isView(op) && isInjective(op)) || isa<ConvertOp, NegOp, DivOp, PowOp>(op)) &&
         known(op->getOperand(0));
}

struct SkipZeros : impl::SkipZerosBase<SkipZeros> {
  using Base::Base;

  /// A narrower row has too few sums to keep the multipliers busy.
  static constexpr int64_t LeastVectors = 7;
  /// The dense operand is copied, which takes so many lines of the sparse one to pay for.
  static constexpr int64_t LeastLines = 48;
  static constexpr int64_t LeastDepth = 32;

  void runOnOperation() override {
    Rules rules(disable, remarks);
    if (!rules.enabled(Rule))
      return;
    llvm::DenseSet<Value> rectified;
    getOperation().walk([&](Operation *op) {
      if (isRectified(op, rectified))
        rectified.insert(op->getResult(0));
      auto matmul = dyn_cast<MatmulOp>(op);
      if (!matmul || matmul.getSparse() || isGram(matmul))
        return;
      if (rectified.contains(matmul.getLhs()))
        mark(matmul, MatmulSide::Lhs, rules);
      else if (rectified.contains(matmul.getRhs()))
        mark(matmul, MatmulSide::Rhs, rules);
    });
  }

  void mark(MatmulOp op, MatmulSide side, const Rules &rules) const {
    int64_t dense = shapeOf(op).back();
    int64_t sparse = rowsPerBatch(op);
    if (side == MatmulSide::Rhs)
      std::swap(sparse, dense);
    if (op->hasAttr(attr::Streamed))
      return rules.declined(op, Rule, "decoding streams the packed weights past its few rows");
    if (pairs && op.getReads() == Precision::BF16)
      return rules.declined(op, Rule, "products of bf16 pairs are faster, zeros and all");
    if (dense < LeastVectors * lanes || sparse < LeastLines ||
        shapeOf(op.getLhs()).back() < LeastDepth)
      return rules.declined(op, Rule, "the product is too small to gain from it");
    op.setSparse(side);
    rules.fired(op, Rule,
                stringifyMatmulSide(side) + " has passed a ReLU, and its zeros are skipped");
  }
};

} // namespace
} // namespace nc
