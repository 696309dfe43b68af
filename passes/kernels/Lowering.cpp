// The small rewrites that prepare a graph for fusion.
#include "dialect/analysis/Kernels.h"
#include "dialect/ir/Decompose.h"
#include "passes/Marks.h"
#include "passes/Passes.h"
#include "passes/Rules.h"
#include "passes/graph/Simplify.h"
#include "passes/kernels/Groups.h"

using namespace mlir;

namespace nc {
#define GEN_PASS_DEF_DECOMPOSE
#define GEN_PASS_DEF_PACKWEIGHTS
#define GEN_PASS_DEF_SPLITSUMS
#define GEN_PASS_DEF_SYMMETRIZE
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
      for (ReduceOp reduce : llvm::make_early_inc_range(block.getOps<ReduceOp>()))
        for (ReduceOp rest = rowsFirst ? sumRows(reduce) : reduce; rest;)
          rest = split(rest, std::max<int64_t>(share, 1));
      if (rules.enabled("defer-sums"))
        defer(block);
    });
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
