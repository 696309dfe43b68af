#include "passes/graph/Tables.h"

#include "passes/Passes.h"
#include "passes/graph/Folds.h"
#include "passes/graph/Simplify.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace nc {

#define GEN_PASS_DEF_TABLESPASS
#include "passes/Passes.h.inc"

static constexpr int64_t MaxElements = int64_t{1} << 24;
/// Tables copy the ops that they share, so each one's work needs a bound.
static constexpr int MaxCost = 1000;

namespace {

/// What is known of a value that depends on no input.
struct Fixed {
  /// The number of ops behind it, counting shared ones again.
  int cost = 1;
  /// Whether it is to be a table, or inside one.
  bool tabled = false;
};

} // namespace

static bool canEnterTable(Operation *op) {
  if (auto matmul = dyn_cast<MatmulOp>(op)) // An outer product, as of positions and frequencies.
    return shapeOf(matmul.getLhs()).back() == 1 && matmul.getReads() == Precision::F32 &&
           sizeOf(matmul) <= MaxElements;
  return (isPointwise(op) || movesElements(op) || isa<ConstantOp, IotaOp, TableOp>(op)) &&
         sizeOf(op->getResult(0)) <= MaxElements;
}

/// Whether `op` belongs in the table of one of its operands.
static bool extendsTable(Operation *op) {
  // Where both signs are in use, one table serves for the two.
  if (isa<NegOp>(op))
    return op->getOperand(0).hasOneUse();
  return !isa<BroadcastOp, MatmulOp>(op) && typeOf(op->getResult(0)).getElementType().isF32();
}

static std::optional<Fixed> analyse(Operation *op, const DenseMap<Value, Fixed> &known) {
  Fixed result;
  for (Value operand : op->getOperands()) {
    auto found = known.find(operand);
    if (found == known.end())
      return std::nullopt;
    result.cost += found->second.cost;
    result.tabled |= found->second.tabled;
  }
  if (result.cost > MaxCost || !canEnterTable(op))
    return std::nullopt;
  result.tabled =
      isa<SinOp, CosOp, PowOp, ExpOp, LogOp, TableOp>(op) || (result.tabled && extendsTable(op));
  return result;
}

/// Copies the ops that lead to `value`, with the bodies of tables in their place.
static Value copyFixed(OpBuilder &builder, Value value, IRMapping &copies) {
  if (Value copy = copies.lookupOrNull(value))
    return copy;
  Operation *op = value.getDefiningOp();
  if (auto table = dyn_cast<TableOp>(op)) {
    Block &body = table.getBody().front();
    for (Operation &inner : body.without_terminator())
      builder.clone(inner, copies);
    copies.map(value, copies.lookup(body.back().getOperand(0)));
  } else {
    for (Value operand : op->getOperands())
      copyFixed(builder, operand, copies);
    builder.clone(*op, copies);
  }
  return copies.lookup(value);
}

static TableOp replaceByTable(Operation *op) {
  OpBuilder builder(op);
  Value value = op->getResult(0);
  auto table = TableOp::create(builder, op->getLoc(), value.getType());
  Block *body = builder.createBlock(&table.getBody());
  IRMapping copies;
  YieldOp::create(builder, op->getLoc(), copyFixed(builder, value, copies));
  simplify(*body);
  value.replaceAllUsesWith(table);
  op->erase();
  return table;
}

/// `tables` is in the order of the block.
static void mergeEqual(ArrayRef<TableOp> tables) {
  DenseMap<size_t, SmallVector<TableOp, 1>> distinct;
  for (TableOp table : tables) {
    llvm::hash_code hash(0);
    for (Operation &op : table.getBody().front())
      hash = llvm::hash_combine(hash, op.getName(), op.hashProperties());
    auto &alike = distinct[static_cast<size_t>(hash) >> 1];
    auto *equal =
        llvm::find_if(alike, [&](TableOp other) { return sameComputation(table, other); });
    if (equal == alike.end()) {
      alike.push_back(table);
      continue;
    }
    table.replaceAllUsesWith(equal->getResult());
    table.erase();
  }
}

void foldTables(Block &block) {
  DenseMap<Value, Fixed> known;
  SmallVector<Operation *> fixedOps;
  for (Operation &op : block)
    if (std::optional<Fixed> fixed = analyse(&op, known)) {
      known[op.getResult(0)] = *fixed;
      fixedOps.push_back(&op);
    }

  // Going backwards, an op that is still in use has a user outside all tables.
  SmallVector<TableOp> tables;
  for (Operation *op : llvm::reverse(fixedOps)) {
    if (op->use_empty())
      op->erase();
    else if (auto table = dyn_cast<TableOp>(op))
      tables.push_back(table);
    else if (known.lookup(op->getResult(0)).tabled)
      tables.push_back(replaceByTable(op));
  }
  std::ranges::reverse(tables);
  mergeEqual(tables);
}

namespace {

struct TablesPass : impl::TablesPassBase<TablesPass> {
  void runOnOperation() override {
    for (auto function : getOperation().getOps<func::FuncOp>())
      for (Block &block : function.getBody())
        foldTables(block);
  }
};

} // namespace
} // namespace nc
