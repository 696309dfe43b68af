// nc-pack-weights: packs a matrix once for all trips of a loop.
#include "dialect/analysis/Kernels.h"
#include "dialect/ir/Build.h"
#include "passes/Marks.h"
#include "passes/Passes.h"
#include "passes/Rules.h"

using namespace mlir;

namespace nc {
#define GEN_PASS_DEF_PACKWEIGHTS
#include "passes/Passes.h.inc"

namespace {

struct PackWeights : impl::PackWeightsBase<PackWeights> {
  using Base::Base;

  /// A matmul with more rows than this hardly notices packing its operand itself.
  static constexpr int64_t MostRows = 1024;
  /// A larger copy would cost more memory than its time is worth.
  static constexpr int64_t MostBytes = 8 << 20;

  void runOnOperation() override {
    Rules rules(disable, remarks);
    if (!rules.enabled("pack-weights") || width < 1)
      return;
    llvm::DenseMap<std::pair<Value, Precision>, Value> packed;
    forEachBody(getOperation(), [&](Block &block) {
      auto loop = dyn_cast<LoopOp>(block.getParentOp());
      if (!loop || loop.getTrips() < 2)
        return;
      for (MatmulOp matmul : block.getOps<MatmulOp>()) {
        Value weight = matmul.getRhs();
        if (rankOf(weight) != 2 || weight.getParentBlock() == &block)
          continue;
        if (bytesOf(weight) > MostBytes || sizeOf(matmul) / shapeOf(weight)[1] > MostRows) {
          rules.declined(matmul, "pack-weights", "the product is large enough to pack as it goes");
          continue;
        }
        Value &unpacked = packed[{weight, matmul.getReads()}];
        if (!unpacked)
          unpacked = pack(matmul);
        matmul.getRhsMutable().assign(unpacked);
        rules.fired(matmul, "pack-weights", "packed once for all trips");
      }
    });
  }

  Value pack(MatmulOp matmul) const {
    Value weight = matmul.getRhs();
    MarkingBuilder builder(matmul);
    builder.setInsertionPointAfterValue(weight);
    Build build(builder, matmul.getLoc());
    int64_t depth = pairs && matmul.getReads() == Precision::BF16 ? 2 : 1;
    auto type = RankedTensorType::get(
        {ceilDiv(shapeOf(weight)[1], width), ceilDiv(shapeOf(weight)[0], depth), width, depth},
        depth == 2 ? Type(builder.getBF16Type()) : builder.getF32Type());
    return build.op<UnpackOp>(weight.getType(), build.op<PackOp>(type, weight, matmul.getReads()));
  }
};

} // namespace
} // namespace nc
