// The pass nc-unflatten-rows.
#include "passes/graph/Unflatten.h"

#include "dialect/ir/Build.h"
#include "passes/Passes.h"
#include "passes/graph/Simplify.h"

using namespace mlir;

namespace nc {

#define GEN_PASS_DEF_UNFLATTENROWSPASS
#include "passes/Passes.h.inc"

/// A linear layer is a matmul, and perhaps a bias and a scale.
static constexpr int MaxDepth = 4;

/// Whether the matrix `x` repeats one row.
static bool repeatsRow(Value x) {
  auto broadcast = x.getDefiningOp<BroadcastOp>();
  return splatValue(x) || (broadcast && !llvm::is_contained(broadcast.getAxes(), 0));
}

/// Whether the matrix `x` is a linear layer of a flattened tensor, and has no other use.
static bool isLayer(Value x, int depth = 0) {
  if (!x.hasOneUse() || depth == MaxDepth)
    return false;
  if (auto matmul = x.getDefiningOp<MatmulOp>())
    return matmul.getLhs().getDefiningOp<ReshapeOp>() != nullptr;
  Operation *op = x.getDefiningOp();
  return isPointwise(op) && !llvm::all_of(op->getOperands(), repeatsRow) &&
         llvm::all_of(op->getOperands(), [&](Value operand) {
           return repeatsRow(operand) || isLayer(operand, depth + 1);
         });
}

/// Builds a layer, or a repeated row, with the axes `rows` in the place of its first.
static Value unflatten(Build &b, Value x, ArrayRef<int64_t> rows) {
  Shape shape(rows);
  shape.push_back(shapeOf(x).back());
  if (std::optional<double> number = splatValue(x))
    return b.splat(typeOf(x).clone(shape), *number);
  if (auto broadcast = x.getDefiningOp<BroadcastOp>())
    return b.broadcast(broadcast.getInput(), shape,
                       Shape(broadcast.getAxes().size(), std::ssize(rows)));
  if (auto flat = x.getDefiningOp<ReshapeOp>())
    return b.reshape(flat.getInput(), shape);
  Operation *op = x.getDefiningOp();
  SmallVector<Value> operands(op->getOperands());
  for (Value &operand : MutableArrayRef(operands).drop_back(isa<MatmulOp>(op) ? 1 : 0))
    operand = unflatten(b, operand, rows);
  Operation *copy = b.builder.clone(*op);
  copy->setOperands(operands);
  copy->getResult(0).setType(typeOf(x).clone(shape));
  return copy->getResult(0);
}

static void unflattenRows(Block &block) {
  bool changed = false;
  for (auto split : block.getOps<ReshapeOp>()) {
    Value x = split.getInput();
    if (rankOf(x) != 2 || rankOf(split) < 3 || shapeOf(x).back() != shapeOf(split).back() ||
        !isLayer(x))
      continue;
    OpBuilder builder(split);
    Build b(builder, split.getLoc());
    split.replaceAllUsesWith(unflatten(b, x, shapeOf(split).drop_back()));
    changed = true;
  }
  if (changed)
    eraseUnused(block);
}

void unflattenRows(ModuleOp module) {
  for (auto function : module.getOps<func::FuncOp>())
    for (Block &block : function.getBody())
      unflattenRows(block);
}

namespace {

struct UnflattenRowsPass : impl::UnflattenRowsPassBase<UnflattenRowsPass> {
  void runOnOperation() override { unflattenRows(getOperation()); }
};

} // namespace
} // namespace nc
