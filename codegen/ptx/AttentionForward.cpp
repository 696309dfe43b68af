// The schedule of attention: an online softmax over tiles of keys. A tile of values arrives while
// the scores are computed, and the next tile of keys while the values are weighed.
#include "codegen/ptx/Attention.h"
#include "codegen/ptx/Schedules.h"

#include <cfloat>
#include <numbers>

using llvm::ArrayRef;
using llvm::Value;

namespace nc::ptx {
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
      : phase(phase), code(phase.code), maths(code), warp(phase), problem(problem), tiling(tiling),
        tiles(problem, tiling), mixed(code, tiling.warpRows, problem.v.padded),
        totals(mixed.ownRows, code.real(0)), warpRow(phase.warp * tiling.warpRows),
        scale(problem.scale.value_or(1)), fusesShift(problem.tensorCores && problem.scale) {
    for (SharedTile *tile : {&tiles.q, &tiles.k, &tiles.v, &tiles.weights})
      *tile = tile->at(phase.shared(tile->bytes()));
    // A finite start keeps the difference of two maxima finite while all keys are hidden.
    if (!problem.bounded())
      maxima.assign(mixed.ownRows, code.real(fusesShift ? -1e30 : -FLT_MAX));
    int64_t count = ceilDiv(problem.q.length, tiling.owned());
    auto [upper, tile] = code.divide(phase.block, count);
    std::tie(batch, head) = code.divide(upper, problem.heads);
    keyHead = code.divide(head, problem.heads / problem.keyHeads).first;
    // Late queries see the most keys, so they start first.
    firstQuery = (code.integer(count - 1) - code.narrow(tile)) * tiling.owned();
  }

  void build(AttentionOp op, Memory out, Memory lse) {
    TileRange keys = problem.keyTiles(code, firstQuery, tiling.owned(), tiling.streamed);
    auto firstKey = [&](Int step) { return keys.at(code, step) * tiling.streamed; };
    auto fetchKeys = [&](Int step) {
      problem.k.copy(phase, tiles.k, batch, keyHead, firstKey(step), step < keys.count);
      commitCopies(code);
    };
    problem.q.copy(phase, tiles.q, batch, head, firstQuery);
    fetchKeys(code.integer(0));
    Int zero = code.integer(0);
    restore(code.repeat(keys.count, state(), [&](Int step, const Code::Values &before) {
      restore(before);
      awaitCopies(code, 0);
      problem.v.copy(phase, tiles.v, batch, keyHead, firstKey(step));
      commitCopies(code);
      Fragment scores(code, tiling.warpRows, tiling.streamed);
      warp.add(scores, {tiles.q, warpRow}, {tiles.k, zero});
      awaitCopies(code, 0);
      fetchKeys(step + 1);
      score(scores, firstKey(step));
      weigh(scores);
      warp.add(mixed, scores, {tiles.v, zero, true}, {tiles.weights, warpRow});
      return state();
    }));
    // Without any key, the queries are still on their way.
    awaitCopies(code, 0);
    finish(lse);
    storeRows(phase, warp, mixed, op.getOut(), out, batch, head, firstQuery + warpRow);
  }

private:
  Code::Values state() const { return joined({mixed.values, totals, maxima}); }

  void restore(ArrayRef<Value *> values) {
    for (Code::Values *part : {&mixed.values, &totals, &maxima}) {
      part->assign(values.take_front(part->size()));
      values = values.drop_front(part->size());
    }
  }

  Int queryOf(int64_t row) const {
    return firstQuery + warpRow + warp.firstRow + Fragment::rowOffset(row);
  }

  /// Turns dot products into scores, which are -inf where they are hidden.
  void score(Fragment &scores, Int firstKey) {
    auto forEach = [&](llvm::function_ref<Value *(Value *, Int, Int)> change) {
      Code::Values changed;
      for (int64_t row = 0; row < scores.ownRows; ++row)
        for (int64_t column = 0; column < scores.ownColumns; ++column)
          changed.push_back(change(scores.at(row, column), queryOf(row),
                                   firstKey + warp.firstColumn + Fragment::columnOffset(column)));
      return changed;
    };
    scores.values = forEach([&](Value *dot, Int query, Int key) {
      return problem.score(code, dot, code.narrow(head), query, key)[0];
    });
    int64_t length = problem.k.length;
    bool ragged = length % tiling.streamed != 0;
    Value *onEdge =
        problem.hidesAny(code, firstQuery + warpRow, tiling.warpRows, firstKey, tiling.streamed);
    if (ragged) {
      Value *isLast = firstKey + tiling.streamed >= length;
      onEdge = onEdge ? code.CreateOr(onEdge, isLast) : isLast;
    }
    if (!onEdge)
      return;
    scores.values = code.changeIf(onEdge, scores.values, [&] {
      return forEach([&](Value *score, Int query, Int key) {
        Value *visible = code.both(problem.sees(code, query, key), ragged ? key < length : nullptr);
        return code.CreateSelect(visible, score, code.real(-INFINITY));
      });
    });
  }

  /// Turns scores into weights that are not yet divided by their sum. Each thread sums its own.
  void weigh(Fragment &scores) {
    Value *toPower = code.real(scale * std::numbers::log2e);
    auto larger = [&](Value *a, Value *b) { return code.CreateMaxNum(a, b); };
    for (int64_t row = 0; row < scores.ownRows; ++row) {
      Value *maximum = nullptr;
      if (!problem.bounded()) {
        maximum = maxima[row];
        for (int64_t column = 0; column < scores.ownColumns; ++column)
          maximum = larger(maximum, scores.at(row, column));
        maximum = code.foldLanes(maximum, 4, larger);
        Value *factor = code.exp2(code.CreateFMul(code.CreateFSub(maxima[row], maximum), toPower));
        maxima[row] = maximum;
        totals[row] = code.CreateFMul(totals[row], factor);
        for (int64_t column = 0; column < mixed.ownColumns; ++column)
          mixed.at(row, column) = code.CreateFMul(mixed.at(row, column), factor);
      }
      for (int64_t column = 0; column < scores.ownColumns; ++column) {
        Value *&own = scores.at(row, column);
        if (maximum && fusesShift)
          own = maths.fma(own, toPower, code.CreateFNeg(code.CreateFMul(maximum, toPower)));
        else
          own = code.CreateFMul(maximum ? code.CreateFSub(own, maximum) : own, toPower);
        own = code.exp2(own);
        totals[row] = code.CreateFAdd(totals[row], own);
      }
    }
  }

  /// Divides by the sums of the weights, and stores their logarithms.
  void finish(Memory lse) {
    int64_t queries = problem.q.length;
    Value *logs = code.advance(phase.pointer(lse), (batch * problem.heads + head) * queries);
    for (int64_t row = 0; row < mixed.ownRows; ++row) {
      Value *total =
          code.foldLanes(totals[row], 4, [&](Value *a, Value *b) { return code.CreateFAdd(a, b); });
      Value *seesKeys = code.CreateFCmpUNE(total, code.real(0));
      Value *factor =
          code.CreateSelect(seesKeys, code.CreateFDiv(code.real(1), total), code.real(0));
      for (int64_t column = 0; column < mixed.ownColumns; ++column)
        mixed.at(row, column) = code.CreateFMul(mixed.at(row, column), factor);
      code.when(code.both(queryOf(row) < queries, warp.firstColumn.equals(0)), [&] {
        Value *log = maths.log(total);
        if (!problem.bounded())
          log = maths.fma(maxima[row], code.real(scale), log);
        code.CreateStore(code.CreateSelect(seesKeys, log, code.real(0)),
                         code.moved(logs, queryOf(row), 4));
      });
    }
  }

  Phase &phase;
  GpuCode &code;
  Maths maths;
  WarpProduct warp;
  const AttentionProblem &problem;
  const AttentionTiling &tiling;
  Layout tiles;
  Fragment mixed;
  /// For each of the thread's rows. Bounded scores have no maxima.
  Code::Values totals, maxima;
  Int warpRow, firstQuery;
  Index batch, head, keyHead;
  double scale;
  /// Whether one FMA scales a score and subtracts the maximum, which rounds a little more.
  bool fusesShift;
};

} // namespace

void buildAttention(KernelBuilder &builder, AttentionOp op) {
  AttentionProblem problem(builder, op);
  // With 32 rows a warp, each load of keys or values serves twice the products.
  bool tall = problem.tensorCores && problem.v.padded <= 128 && problem.q.length >= 256;
  bool crowded = problem.v.padded * (tall ? 2 : 1) > 128 && !(problem.scale && problem.bounded());
  AttentionTiling tiling{4, tall ? 32 : 16, problem.tensorCores && !crowded ? 64 : 32};
  tiling.fit(problem.q.length, problem.k.length, builder.target.sharedBytes,
             [&](const AttentionTiling &own) { return Layout(problem, own).bytes(); });
  Memory out = builder.placeFor(op.getOut());
  Memory lse = builder.placeFor(op.getLse());
  builder.phase(problem.batches * problem.heads * ceilDiv(problem.q.length, tiling.owned()),
                tiling.warps * WarpSize,
                [&](Phase &phase) { Forward(phase, problem, tiling).build(op, out, lse); });
}

} // namespace nc::ptx
