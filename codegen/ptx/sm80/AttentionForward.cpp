// The schedule of attention: an online softmax over tiles of keys. A tile of values arrives while
// the scores are computed, and the next tile of keys while the values are weighed.
#include "codegen/ptx/common/AttentionWalk.h"
#include "codegen/ptx/common/Softmax.h"
#include "codegen/ptx/sm80/AttentionTiling.h"
#include "codegen/ptx/sm80/Schedules.h"

using llvm::ArrayRef;
using llvm::Value;

namespace nc::ptx::sm80 {
namespace {

struct Layout {
  Layout(const AttentionProblem &problem, const AttentionTiling &tiling)
      : q(problem.q.tile(tiling.owned())), k(problem.k.tile(tiling.streamed)),
        v(problem.v.tile(tiling.streamed)),
        weights(problem.tensorCores ? 0 : tiling.owned(), tiling.streamed, 4) {}

  int64_t bytes() const { return q.bytes() + k.bytes() + v.bytes() + weights.bytes(); }

  SharedTile q, k, v, weights;
};

class Forward {
public:
  Forward(Phase &phase, const AttentionProblem &problem, const AttentionTiling &tiling)
      : phase(phase), code(phase.code), warp(phase), problem(problem), tiling(tiling),
        tiles(problem, tiling), mixed(code, tiling.warpRows, problem.v.padded),
        warpRow(phase.warp * tiling.warpRows) {
    for (SharedTile *tile : {&tiles.q, &tiles.k, &tiles.v, &tiles.weights})
      *tile = tile->at(phase.shared(tile->bytes()));
    int64_t count = ceilDiv(problem.q.length, tiling.owned());
    auto [upper, tile] = code.divide(phase.block, count);
    std::tie(batch, head) = code.divide(upper, problem.heads);
    keyHead = code.divide(head, problem.heads / problem.keyHeads).first;
    // Late queries see the most keys, so they start first.
    firstQuery = (code.integer(count - 1) - code.narrow(tile)) * tiling.owned();
  }

  void build(const TileWalk &walk, AttentionOp op, Memory out, Memory lse) {
    TileRange keys = walk.of(phase, batch, head, firstQuery);
    auto firstKey = [&](Int step) { return keys.at(code, step) * tiling.streamed; };
    auto fetchKeys = [&](Int step) {
      problem.k.copy(phase, tiles.k, batch, keyHead, firstKey(step), step < keys.count);
      commitCopies(code);
    };
    problem.q.copy(phase, tiles.q, batch, head, firstQuery);
    fetchKeys(code.integer(0));
    Int zero = code.integer(0);
    Softmax softmax(phase, problem, batch, head, firstQuery + warpRow, tiling.warpRows);
    auto state = [&] { return joined({mixed.values, softmax.state()}); };
    auto restore = [&](ArrayRef<Value *> values) {
      softmax.restore(values.drop_front(mixed.values.size()));
      mixed.values.assign(values.take_front(mixed.values.size()));
    };
    restore(code.repeat(keys.count, state(), [&](Int step, const Code::Values &before) {
      restore(before);
      awaitCopies(code, 0);
      problem.v.copy(phase, tiles.v, batch, keyHead, firstKey(step));
      commitCopies(code);
      Fragment scores(code, tiling.warpRows, tiling.streamed);
      warp.add(scores, {tiles.q, warpRow}, {tiles.k, zero});
      awaitCopies(code, 0);
      fetchKeys(step + 1);
      for (auto [row, factor] : llvm::enumerate(softmax.weigh(scores, firstKey(step))))
        for (int64_t column = 0; column < mixed.ownColumns; ++column)
          mixed.at(row, column) = code.CreateFMul(mixed.at(row, column), factor);
      warp.add(mixed, scores, {tiles.v, zero, true}, {tiles.weights, warpRow});
      return state();
    }));
    // Without any key, the queries are still on their way.
    awaitCopies(code, 0);
    softmax.finish(mixed, lse);
    storeRows(phase, warp, mixed, op.getOut(), out, batch, head, firstQuery + warpRow);
  }

private:
  Phase &phase;
  GpuCode &code;

  WarpProduct warp;
  const AttentionProblem &problem;
  const AttentionTiling &tiling;
  Layout tiles;
  Fragment mixed;
  Int warpRow, firstQuery;
  Index batch, head, keyHead;
};

} // namespace

void buildAttention(KernelBuilder &builder, const AttentionProblem &problem, AttentionOp op) {
  // With 32 rows a warp, each load of keys or values serves twice the products.
  bool tall = problem.tensorCores && problem.v.padded <= 128 && problem.q.length >= 256 &&
              !problem.isHeavy();
  // Beside 128 sums a thread, the scores of 64 keys would spill.
  bool crowded = problem.v.padded * (tall ? 2 : 1) > 128;
  AttentionNeeds needs{
      .ownsKeys = false,
      .ownLength = problem.q.length,
      .streamedLength = problem.k.length,
      .summed = problem.v.padded,
      .scoreTiles = 1,
      .preferred = {4, tall ? 32 : 16, problem.tensorCores && !crowded ? 64 : 32},
      .sharedBytes = [&](const AttentionTiling &own) { return Layout(problem, own).bytes(); }};
  AttentionTiling tiling = needs.decide(builder, "", /*hasStages=*/false);
  TileWalk walk(problem, /*ownsKeys=*/false, tiling.owned(), tiling.streamed);
  walk.skipDeadTiles(builder);
  Memory out = builder.placeFor(storedForm(op.getOut()));
  Memory lse = builder.placeFor(op.getLse());
  builder.phase(problem.batches * problem.heads * ceilDiv(problem.q.length, tiling.owned()),
                tiling.warps * WarpSize,
                [&](Phase &phase) { Forward(phase, problem, tiling).build(walk, op, out, lse); });
}

} // namespace nc::ptx::sm80
