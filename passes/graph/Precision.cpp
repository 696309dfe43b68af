// The pass nc-precision.
#include "passes/Passes.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace nc {

#define GEN_PASS_DEF_PRECISIONPASS
#include "passes/Passes.h.inc"

namespace {

struct PrecisionPass : impl::PrecisionPassBase<PrecisionPass> {
  using PrecisionPassBase::PrecisionPassBase;

  void runOnOperation() override {
    std::optional<Precision> precision = symbolizePrecision(reads);
    if (!precision) {
      emitError(getOperation().getLoc()) << "matmuls read f32 or bf16, not '" << reads << "'";
      return signalPassFailure();
    }
    if (*precision == Precision::F32)
      return;
    getOperation().walk<WalkOrder::PreOrder>([&](Operation *op) {
      llvm::TypeSwitch<Operation *>(op)
          .Case<MatmulOp, AttentionOp, AttentionGradOp, LinearCrossEntropyOp,
                LinearCrossEntropyGradOp, LinearLossOp>(
              [&](auto reader) { reader.setReads(*precision); });
      return isa<TableOp>(op) ? WalkResult::skip() : WalkResult::advance();
    });
  }
};

} // namespace
} // namespace nc
