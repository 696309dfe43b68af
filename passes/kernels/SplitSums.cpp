// nc-split-sums: turns a large sum into partial sums and a small final one.
#include "dialect/analysis/Kernels.h"
#include "dialect/ir/Build.h"
#include "passes/Marks.h"
#include "passes/Passes.h"
#include "passes/Rules.h"

using namespace mlir;

namespace nc {
#define GEN_PASS_DEF_SPLITSUMS
#include "passes/Passes.h.inc"

namespace {

struct SplitSums : impl::SplitSumsBase<SplitSums> {
  using Base::Base;

  /// Up to this many terms, one loop is quick and exact enough.
  static constexpr int64_t SmallSum = 4096;

  void runOnOperation() override {
    Rules rules(disable, remarks);
    forEachBody(getOperation(), [&](Block &block) {
      int64_t share = threads;
      for (Operation *op = block.getParentOp(); isa<LoopOp>(op); op = op->getParentOp())
        share /= cast<LoopOp>(op).getTeams();
      for (ScatterAddOp scatter : llvm::make_early_inc_range(block.getOps<ScatterAddOp>()))
        splitScatter(scatter);
      for (ReduceOp reduce : llvm::make_early_inc_range(block.getOps<ReduceOp>()))
        for (ReduceOp rest = rowsFirst ? sumRows(reduce) : reduce; rest;)
          rest = split(rest, std::max<int64_t>(share, 1));
      if (rules.enabled("defer-sums"))
        defer(block);
    });
  }

  /// Where each row gets many terms, as in a sum by segments, runs of ids fill tables of their own.
  static void splitScatter(ScatterAddOp op) {
    constexpr int64_t MostTerms = 256;
    constexpr int64_t TermsInRun = 32;
    int64_t rows = shapeOf(op)[0];
    int64_t count = sizeOf(op.getIds());
    if (count <= MostTerms * rows || count > INT32_MAX)
      return;
    MarkingBuilder builder(op);
    Build build(builder, op.getLoc());
    auto integer = [&](int64_t number) {
      return build.splat(typeOf(op.getIds()).clone({count}), static_cast<double>(number));
    };
    Value ids = build.op<MaxOp>(build.reshape(op.getIds(), {count}), integer(0));
    ids = build.op<MinOp>(ids, integer(rows - 1));
    Value run = build.div(build.iota({count}, 0, builder.getI32Type()), integer(TermsInRun * rows));
    int64_t runs = ceilDiv(count, TermsInRun * rows);
    int64_t width = sizeOf(op) / rows;
    Value tables = build.op<ScatterAddOp>(build.splat(typeOf(op).clone({runs * rows, width}), 0),
                                          build.add(ids, build.mul(run, integer(rows))),
                                          build.reshape(op.getRows(), {count, width}));
    Value sum = build.reduce(Reduction::Sum, build.reshape(tables, {runs, rows * width}), {0});
    op.replaceAllUsesWith(build.add(op.getTable(), build.reshape(sum, shapeOf(op))));
    op.erase();
  }

  /// Starts a sum of everything with its rows, as the kernels that make the terms walk them.
  /// Returns what is left to split.
  static ReduceOp sumRows(ReduceOp reduce) {
    constexpr int64_t ShortestRow = 64;
    constexpr int64_t LongestRow = 16384;
    // One block adds up so many in the time of a launch.
    constexpr int64_t FewRows = 16384;
    Value input = reduce.getInput();
    if (reduce.getKind() != Reduction::Sum || !typeOf(input).getElementType().isF32() ||
        sizeOf(reduce) > 1 || sizeOf(input) <= SmallSum)
      return reduce;
    if (sizeOf(input) <= FewRows)
      return nullptr;
    if (shapeOf(input).back() < ShortestRow || shapeOf(input).back() > LongestRow)
      return reduce;
    MarkingBuilder builder(reduce);
    Build build(builder, reduce.getLoc());
    Value rows = build.sumLast(input);
    Value total = build.reduce(Reduction::Sum, build.reshape(rows, {sizeOf(rows)}), {0});
    reduce.replaceAllUsesWith(build.reshape(total, shapeOf(reduce)));
    reduce.erase();
    return sizeOf(rows) <= FewRows ? nullptr : total.getDefiningOp<ReduceOp>();
  }

  /// Returns the final sum, which may be large itself.
  ReduceOp split(ReduceOp reduce, int64_t threads) const {
    Value input = reduce.getInput();
    ArrayRef<int64_t> axes = reduce.getAxes();
    int64_t size = sizeOf(input);
    if (reduce.getKind() != Reduction::Sum || !typeOf(input).getElementType().isF32() ||
        size <= SmallSum || axes.empty() || axes.back() + 1 != std::ssize(axes))
      return nullptr;
    int64_t columns = sizeOf(reduce) > 1 ? sizeOf(reduce) : columnsOfTotal(input);
    int64_t rows = size / columns;
    // A GPU keeps partial sums in f32, and a sum of everything should be as exact as a pairwise
    // one.
    int64_t longest = rowsFirst && sizeOf(reduce) == 1 ? 32 : 256;
    int64_t block = std::clamp<int64_t>(ceilDiv(rows, 4 * threads), 8, longest);
    if (rows <= (input.getDefiningOp<PartialSumOp>() ? 64 : 8))
      return nullptr;

    MarkingBuilder builder(reduce);
    Build build(builder, reduce.getLoc());
    Value partial = build.op<PartialSumOp>(typeOf(input).clone({ceilDiv(rows, block), columns}),
                                           build.reshape(input, {rows, columns}), block);
    Value total =
        build.reduce(Reduction::Sum, partial, sizeOf(reduce) > 1 ? Shape{0} : Shape{0, 1});
    reduce.replaceAllUsesWith(build.reshape(total, shapeOf(reduce)));
    reduce.erase();
    return total.getDefiningOp<ReduceOp>();
  }

  /// The row length for a sum of everything: the tensor's own if that is long enough for vectors.
  static int64_t columnsOfTotal(Value input) {
    int64_t size = sizeOf(input);
    int64_t columns = 1;
    for (int64_t length : llvm::reverse(shapeOf(input)))
      if (columns < 32)
        columns *= length;
    if (size / columns > 8)
      return columns;
    for (int64_t length = 256; length >= 16; --length)
      if (size % length == 0)
        return length;
    return columns;
  }

  /// Moves the small ops that finish partial sums to just before their first use.
  static void defer(Block &block) {
    llvm::DenseMap<Operation *, int64_t> position;
    llvm::SetVector<Operation *> small;
    for (Operation &op : block) {
      position.try_emplace(&op, position.size());
      bool follows = llvm::any_of(op.getOperands(), [&](Value operand) {
        return operand.getDefiningOp<PartialSumOp>() || small.contains(operand.getDefiningOp());
      });
      if (follows && (op.hasTrait<Pointwise>() || isa<ReduceOp, ReshapeOp, PadOp>(op)) &&
          sizeOf(op.getResult(0)) <= SmallSum)
        small.insert(&op);
    }
    // An op takes the position of the op that it moves to, and the stable sort keeps it in front.
    for (Operation *op : llvm::reverse(small)) {
      int64_t first = position.size() - 1;
      for (Operation *user : op->getUsers())
        first = std::min(first, position[block.findAncestorOpInBlock(*user)]);
      position[op] = first;
    }
    reorder(block, position);
  }
};

} // namespace
} // namespace nc
