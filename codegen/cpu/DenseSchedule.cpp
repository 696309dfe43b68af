#include "codegen/cpu/DenseSchedule.h"

#include "dialect/analysis/Kernels.h"

namespace nc::cpu {

/// A single chunk may be so many units deeper, since it saves keeping the sums.
constexpr int64_t ChunkSlack = 128;
/// The largest stride along k at which reading an operand in place is faster than copying it.
constexpr int64_t WidestInPlace = 512;
/// Rows that lie a multiple of so many elements apart fall into one set of L1.
constexpr int64_t AliasingStride = 1024;
constexpr int64_t MostTileVectors = 4;

DenseSchedule::DenseSchedule(const Site &site, MatmulOp op, Choices &choices)
    : target(site.target), op(op), threads(site.threads), batches(batchesOf(op)),
      depth(shapeOf(op.getLhs()).back()), columns(shapeOf(op).back()), rows(rowsPerBatch(op)),
      perUnit(readsPairs(target, op.getReads()) ? 2 : 1) {
  auto unpack = op.getRhs().getDefiningOp<UnpackOp>();
  if (unpack && llvm::isa<mlir::BlockArgument>(unpack.getInput()) &&
      shapeOf(unpack.getInput()).take_back(2) == llvm::ArrayRef{target.panelWidth(), perUnit})
    packed = unpack.getInput();
  decideTile(choices);
  decideChunk(choices);
  decideBlocks(site, choices);
  decideReading(site, choices);
  prefetches = choices.flag("prefetch", true, [] { return true; });
}

void DenseSchedule::decideTile(Choices &choices) {
  width = choices.number("tile_columns",
                         packed ? Domain::oneOf(target.panelWidth())
                                : Domain::multiples(target.lanes, MostTileVectors * target.lanes),
                         [&] { return target.panelWidth(); });
  // Beside its sums, a tile holds one row of rhs and one element of lhs.
  int64_t vectors = width / target.lanes;
  llvm::SmallVector<int64_t> fitting;
  for (int64_t height : {2, 3, 4, 6, 8, 12})
    if ((height + 1) * vectors + 1 <= target.registers)
      fitting.push_back(height);
  tileRows = choices.number("tile_rows", Domain::oneOf(fitting), [&] {
    return picked(choices, fitting.back(),
                  "a tile of {0} x {1} keeps its sums in {2} of the {3} vector registers",
                  fitting.back(), width, fitting.back() * vectors, target.registers);
  });
}

void DenseSchedule::decideChunk(Choices &choices) {
  int64_t step = 2 * target.lanes;
  chunk = choices.number("block_depth", blocksOf(depth, step), [&] {
    if (int64_t most = (target.chunkDepth + ChunkSlack) * perUnit; depth <= most)
      return picked(choices, roundUp(depth, step), "k = {0} is one chunk, as it is at most {1}",
                    depth, most);
    int64_t chunks = ceilDiv(depth, target.chunkDepth * perUnit);
    return picked(choices, roundUp(ceilDiv(depth, chunks), step),
                  "k = {0} is cut into {1} chunks of at most {2}, to stay in cache", depth, chunks,
                  target.chunkDepth * perUnit);
  });
  chunk = std::min(chunk, depth);
}

void DenseSchedule::decideBlocks(const Site &site, Choices &choices) {
  auto candidates = [&] {
    int64_t mostPanels =
        std::clamp<int64_t>(target.blockBytes * perUnit / (4 * chunk * width), 1, 32);
    int64_t bands = ceilDiv(rows, TransposedBand);
    int64_t fewest = ceilDiv(bands, target.cacheBytes >> 15);
    std::vector<BlockSize> blocks;
    for (int64_t panels = std::min(ceilDiv(columns, width), mostPanels); panels > 0; --panels)
      for (int64_t split = fewest; split <= std::min(bands, fewest + 2 * threads); ++split)
        blocks.push_back({ceilDiv(bands, split) * TransposedBand, panels * width});
    return blocks;
  };
  // Cycles for each k, roughly: the multiplies, and the copies of both operands.
  auto cost = [&](BlockSize block) {
    auto m = static_cast<double>(std::min(block.rows, rows));
    auto n = static_cast<double>(block.columns);
    return m * n / static_cast<double>(2 * target.lanes) + (packed ? 0.3 : 1) * n + 0.5 * m;
  };
  BlockSize block =
      BlockSearch{batches, {rows, columns}, {TransposedBand, width}, candidates, cost}.decide(
          site, choices);
  blockRows = std::min(block.rows, rows);
  blockColumns = block.columns;
}

void DenseSchedule::decideReading(const Site &site, Choices &choices) {
  auto [lhs, rhs] = layoutsOf(site, op);
  auto isNear = [&](llvm::StringRef name, const OperandLayout &operand) {
    bool near = operand.depthStride <= WidestInPlace;
    return picked(choices, near, "{0} is {1}, as its stride along k is {2}, {3} {4}", name,
                  near ? "read in place" : "copied", operand.depthStride,
                  near ? "at most" : "more than", WidestInPlace);
  };
  lhsInPlace = choices.flag(
      "lhs_in_place", lhs.isReadable,
      [&] {
        if (!lhs.runsAlongDepth)
          return isNear("lhs", lhs);
        if (lhs.lineStride % AliasingStride == 0)
          return picked(choices, false,
                        "lhs is copied, as rows {0} apart would evict each other in L1",
                        lhs.lineStride);
        return picked(choices, true, "lhs is read in place, as its rows run along k");
      },
      "lhs is a view of an argument that needs no rounding, and whose pairs of bf16 lie side by "
      "side");
  rhsInPlace = choices.flag(
      "rhs_in_place", rhs.isReadable && rhs.lineStride == 1 && columns % target.lanes == 0,
      [&] { return isNear("rhs", rhs); },
      "rhs is a view of an f32 argument, is not rounded to bf16, and has contiguous rows of a "
      "multiple of " +
          llvm::Twine(target.lanes));

  // A narrow tile would wait for cache lines that lie apart.
  auto keeps = [&](llvm::StringRef name, int64_t readers) {
    return width <= LineElements && readers > 2 &&
           picked(choices, true, "the first of the {0} tiles that read the same {1} keeps a copy",
                  readers, name);
  };
  keepsLhs = choices.flag(
      "keep_lhs", !lhs.runsAlongDepth && (!lhsInPlace || lhs.lineStride == 1),
      [&] { return keeps("lhs", blockColumns / width); }, "lhs is transposed");
  keepsRhs = choices.flag(
      "keep_rhs", rhsInPlace,
      [&] { return rhs.depthStride > width && keeps("rhs", ceilDiv(blockRows, tileRows)); },
      "rhs_in_place is");
}

} // namespace nc::cpu
