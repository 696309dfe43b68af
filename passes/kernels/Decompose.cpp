// nc-decompose: leaves fusion only primitives, and narrow concats.
#include "dialect/ir/Decompose.h"
#include "dialect/analysis/Kernels.h"
#include "passes/Marks.h"
#include "passes/Passes.h"
#include "passes/kernels/Groups.h"

using namespace mlir;

namespace nc {
#define GEN_PASS_DEF_DECOMPOSE
#include "passes/Passes.h.inc"

namespace {

/// A kernel reads every part for each element, so a wide concat becomes a tree of narrow ones.
Value joinByLevels(ConcatOp op) {
  MarkingBuilder builder(op);
  Build build(builder, op.getLoc());
  SmallVector<Value> parts = op.getInputs();
  while (parts.size() > 1) {
    SmallVector<Value> joined;
    for (size_t first = 0; first < parts.size(); first += MostParts)
      joined.push_back(
          build.concat(ArrayRef(parts).drop_front(first).take_front(MostParts), op.getAxis()));
    parts = std::move(joined);
  }
  return parts.front();
}

struct Decompose : impl::DecomposeBase<Decompose> {
  void runOnOperation() override {
    forEachBody(getOperation(), [](Block &block) {
      for (Operation &op : llvm::make_early_inc_range(block)) {
        if (isa<StopGradientOp>(op)) {
          op.replaceAllUsesWith(op.getOperands());
        } else if (isa<ConcatOp>(op) && op.getNumOperands() > MostParts) {
          cast<ConcatOp>(op).replaceAllUsesWith(joinByLevels(cast<ConcatOp>(op)));
        } else if (op.hasTrait<Composite>() && op.getNumRegions() == 0) {
          MarkingBuilder builder(&op, op.getName().stripDialect());
          Build build(builder, op.getLoc());
          op.replaceAllUsesWith(decompose(build, &op));
        } else {
          continue;
        }
        op.erase();
      }
    });
  }
};

} // namespace
} // namespace nc
