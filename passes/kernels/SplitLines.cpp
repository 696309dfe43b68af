// nc-split-lines: cuts the long lines of scatter and top-k, which one thread walks, into runs.
#include "dialect/ir/Build.h"
#include "passes/Marks.h"
#include "passes/Passes.h"

#include <cmath>

using namespace mlir;

namespace nc {
#define GEN_PASS_DEF_SPLITLINES
#include "passes/Passes.h.inc"

namespace {

void split(ScatterOp op) {
  constexpr int64_t MostTerms = 256;
  constexpr int64_t TermsInRun = 32;
  int64_t axis = op.getAxis(), size = shapeOf(op)[axis], count = shapeOf(op.getIndices())[axis];
  if (count <= MostTerms * size)
    return;
  MarkingBuilder builder(op);
  Build b(builder, op.getLoc());
  int64_t outer = product(shapeOf(op).take_front(axis)), inner = sizeOf(op) / outer / size;
  int64_t run = TermsInRun * size, runs = ceilDiv(count, run);
  // The last run is filled with updates of zero.
  auto inRuns = [&](Value x) {
    return b.reshape(b.pad(x, axis, 0, runs * run), {outer, runs, run, inner});
  };
  Value zeros = b.splat(typeOf(op).clone({outer, runs, size, inner}), 0);
  Value indices = inRuns(op.getIndices());
  Value parts = b.op<ScatterOp>(zeros, indices, inRuns(op.getUpdates()), 2);
  Value sum = b.reshape(b.reduce(Reduction::Sum, parts, {1}), shapeOf(op));
  op.replaceAllUsesWith(b.add(op.getInput(), sum));
  op.erase();
}

/// `x` is a matrix. Runs stay in order, so ties still go to the earlier position.
Value selectByRuns(Build &b, Value x, int64_t kept, int64_t fewestRows) {
  int64_t rows = shapeOf(x)[0], length = shapeOf(x)[1];
  int64_t run = std::max<int64_t>(8 * kept, 64), runs = ceilDiv(length, run);
  Type i32 = b.builder.getI32Type();
  if (rows >= fewestRows || runs <= 2)
    return b.op<TopkOp>(RankedTensorType::get({rows, kept}, i32), x);
  // What fills the last run loses to every element, being the least and the latest.
  if (int64_t lacking = runs * run - length) {
    double least = typeOf(x).getElementType().isF32() ? -HUGE_VAL : INT32_MIN;
    x = b.concat({x, b.splat(typeOf(x).clone({rows, lacking}), least)}, 1);
  }
  Shape shape{rows, runs, kept};
  Value best = b.op<TopkOp>(RankedTensorType::get(shape, i32), b.reshape(x, {rows, runs, run}));
  Value starts = b.mul(b.iota(shape, 1, i32), static_cast<double>(run));
  best = b.reshape(b.add(best, starts), {rows, runs * kept});
  Value values = b.op<TakeOp>(typeOf(x).clone(shapeOf(best)), x, best, 1);
  Value winners = selectByRuns(b, values, kept, fewestRows);
  return b.op<TakeOp>(winners.getType(), best, winners, 1);
}

void split(TopkOp op, int64_t fewestRows) {
  int64_t kept = shapeOf(op).back(), rows = sizeOf(op) / kept;
  if (rows >= fewestRows)
    return;
  MarkingBuilder builder(op);
  Build b(builder, op.getLoc());
  Value x = b.reshape(op.getInput(), {rows, shapeOf(op.getInput()).back()});
  op.replaceAllUsesWith(b.reshape(selectByRuns(b, x, kept, fewestRows), shapeOf(op)));
  op.erase();
}

struct SplitLines : impl::SplitLinesBase<SplitLines> {
  using Base::Base;

  void runOnOperation() override {
    forEachBody(getOperation(), [&](Block &block) {
      for (Operation &op : llvm::make_early_inc_range(block))
        if (auto scatter = dyn_cast<ScatterOp>(op))
          split(scatter);
        else if (auto topk = dyn_cast<TopkOp>(op))
          split(topk, fewestRows);
    });
  }
};

} // namespace
} // namespace nc
