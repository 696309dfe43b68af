// nc-compact-rows: stores only the rows of an embedding's gradient that are not zero.
//
//   ids               4 1 4
//   marked rows     0 1 0 0 1 0
//   their slots     0 1 0 0 2 0      slot 0 stays zero
//
// The terms are added to their slots in the same order, and readers look each row up by its slot.
#include "dialect/analysis/Kernels.h"
#include "dialect/ir/Decompose.h"
#include "passes/Marks.h"
#include "passes/Passes.h"
#include "passes/Rules.h"

using namespace mlir;

namespace nc {
#define GEN_PASS_DEF_COMPACTROWS
#include "passes/Passes.h.inc"

namespace {

constexpr llvm::StringLiteral Rule = "compact-rows";
/// The table must have this many rows for each id, and its rows must outweigh their slots.
constexpr int64_t LeastRowsPerId = 4, LeastWidth = 64;
/// A smaller table stays in the cache.
constexpr int64_t LeastBytes = 1 << 20;

/// Whether the readers of `value` are maps, which can look their rows up as they go.
bool isReadByMaps(Value value) {
  return llvm::all_of(value.getUsers(), [&](Operation *user) {
    return isPointwise(user) && user->getBlock() == value.getParentBlock();
  });
}

void compact(ScatterAddOp op) {
  MarkingBuilder builder(op);
  Build b(builder, op.getLoc());
  Type i32 = builder.getI32Type();
  Value ids = op.getIds();
  auto floats = [&](ArrayRef<int64_t> shape, double number) {
    return b.splat(typeOf(op).clone(shape), number);
  };
  Value none = floats({shapeOf(op)[0]}, 0);
  Value counts = b.op<ScatterAddOp>(none, ids, floats(shapeOf(ids), 1));
  Value marks = b.convert(b.compare(Predicate::Gt, counts, none), i32);
  auto running = b.op<CumsumOp>(marks, 0);
  Value slots = b.mul(decompose(b, running)[0], marks);
  running.erase();

  Shape shape(shapeOf(op));
  shape[0] = sizeOf(ids) + 1;
  Value places = b.op<GatherOp>(ids.getType(), slots, ids);
  Value table = b.op<ScatterAddOp>(floats(shape, 0), places, op.getRows());
  // Each reader has its own look-up, or the whole would be stored for them.
  for (Operation *user : llvm::SetVector<Operation *>(op->user_begin(), op->user_end())) {
    builder.setInsertionPoint(user);
    user->replaceUsesOfWith(op, b.op<GatherOp>(op.getType(), table, slots));
  }
}

struct CompactRows : impl::CompactRowsBase<CompactRows> {
  using Base::Base;

  void runOnOperation() override {
    Rules rules(disable, remarks);
    if (!rules.enabled(Rule))
      return;
    forEachBody(getOperation(), [&](Block &block) {
      for (ScatterAddOp op : llvm::to_vector(block.getOps<ScatterAddOp>())) {
        int64_t rows = shapeOf(op)[0];
        if (splatValue(op.getTable()) != 0.0 || bytesOf(op) < LeastBytes ||
            sizeOf(op) / rows < LeastWidth)
          continue;
        if (rows < LeastRowsPerId * sizeOf(op.getIds())) {
          rules.declined(op, Rule, "the ids may reach too many of the rows");
        } else if (!isReadByMaps(op)) {
          rules.declined(op, Rule, "the whole table is needed in memory");
        } else {
          rules.fired(
              op, Rule,
              llvm::formatv("at most {0} of {1} rows are stored", sizeOf(op.getIds()), rows));
          compact(op);
          op.erase();
        }
      }
    });
  }
};

} // namespace
} // namespace nc
