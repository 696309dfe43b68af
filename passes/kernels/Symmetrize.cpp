// nc-symmetrize: finds the products of which one triangle is enough.
#include "dialect/analysis/Kernels.h"
#include "dialect/ir/Build.h"
#include "passes/Marks.h"
#include "passes/Passes.h"
#include "passes/Rules.h"

using namespace mlir;

namespace nc {
#define GEN_PASS_DEF_SYMMETRIZE
#include "passes/Passes.h.inc"

namespace {

struct Symmetrize : impl::SymmetrizeBase<Symmetrize> {
  using Base::Base;

  void runOnOperation() override {
    Rules rules(disable, remarks);
    if (!rules.enabled("symmetric-square"))
      return;
    forEachBody(getOperation(), [&](Block &block) {
      for (MatmulOp square : block.getOps<MatmulOp>()) {
        auto gram = square.getRhs().getDefiningOp<MatmulOp>();
        if (square.getLhs() != square.getRhs() || !gram || !isGram(gram))
          continue;
        MarkingBuilder builder(square);
        square.getLhsMutable().assign(Build(builder, square.getLoc()).flip(gram));
        rules.fired(square, "symmetric-square", "the square of a Gram matrix is symmetric");
      }
    });
  }
};

} // namespace
} // namespace nc
