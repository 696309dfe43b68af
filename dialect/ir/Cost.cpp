// The FLOPs of the ops that have `Nc_Products`.
#include "dialect/Ops.h"
#include "dialect/ir/KeyMask.h"

using namespace mlir;

namespace nc {

Cost costOf(Operation *op) {
  auto known = dyn_cast<CostInterface>(op);
  return known ? known.getCost() : Cost::Aggregate;
}

int64_t flopsOf(Operation *op) {
  auto known = dyn_cast<CostInterface>(op);
  return known ? known.getFlops() : 0;
}

int64_t MatmulOp::getFlops() { return 2 * sizeOf(getResult()) * shapeOf(getLhs()).back(); }

template <typename Op> static int64_t attentionFlops(Op op) {
  ArrayRef<int64_t> q = shapeOf(op.getQ());
  int64_t keys = shapeOf(op.getK())[1];
  HostMask mask(usualRange(op));
  int64_t pairs = 0;
  for (int64_t query = 0; query < q[1]; ++query) {
    auto [leading, begin, end] = mask.keysOf(query, query + 1, keys);
    pairs += leading + end - begin;
  }
  return 2 * q[0] * q[2] * pairs * (q[3] + shapeOf(op.getV())[3]);
}

int64_t AttentionOp::getFlops() { return attentionFlops(*this); }

int64_t AttentionGradOp::getFlops() { return 2 * attentionFlops(*this); }

int64_t LinearCrossEntropyOp::getFlops() { return 2 * sizeOf(getX()) * getClasses(); }

int64_t LinearCrossEntropyGradOp::getFlops() { return 6 * sizeOf(getX()) * getClasses(); }

} // namespace nc
