// The schedule of attention's gradient. So that each sum has one owner and a fixed order, the
// weights are recomputed twice: in a phase whose blocks own queries and sum dq, and in one whose
// blocks own keys and sum dk and dv over all heads of a group.
#include "codegen/ptx/Attention.h"
#include "codegen/ptx/Schedules.h"
#include "codegen/ptx/Team.h"

#include <numbers>

using llvm::ArrayRef;
using llvm::Value;

namespace nc::ptx {
namespace {

struct GradientProblem : AttentionProblem {
  GradientProblem(KernelBuilder &builder, AttentionGradOp op)
      : AttentionProblem(builder, op), op(op), dout(builder, op.getDout(), op.getReads()),
        statisticsStride(roundUp(q.length, 4)),
        statistics(builder.allocate(4 * batches * heads * 2 * statisticsStride)),
        fusesShift(tensorCores && scale) {}

  /// The first of a head's two rows of statistics.
  Index statisticsOf(const Index &batch, const Index &head) const {
    return (batch * heads + head) * (2 * statisticsStride);
  }

  AttentionGradOp op;
  Heads dout;
  int64_t statisticsStride;
  /// For each head, a row of lse and a row of out . dout, the mean of the weights' gradients.
  Memory statistics;
  /// Whether lse is stored as the term that one FMA adds to a scaled dot product.
  bool fusesShift;
};

void buildStatistics(KernelBuilder &builder, const GradientProblem &problem) {
  AttentionGradOp op = problem.op;
  int64_t width = problem.v.width;
  int64_t rows = sizeOf(op.getLse());
  Spread spread({op.getOut(), op.getDout()}, width);
  int64_t teamWidth = spread.widthFor(rows);
  int64_t threads = Team::threadsFor(teamWidth);
  builder.phase(ceilDiv(rows * teamWidth, threads), threads, [&](Phase &phase) {
    GpuCode &code = phase.code;
    Team team(phase, teamWidth);
    phase.forGroups(rows, teamWidth, [&](const Index &row) {
      Emitter elements = phase.elements();
      Value *centre = team.fold(
          spread, code.real(0), [&](Value *a, Value *b) { return code.CreateFAdd(a, b); },
          [&](const Index &channel) {
            auto get = [&](mlir::Value value) {
              Value *element = elements.get(value, row * width + channel);
              return channel.varies() ? code.widen(element) : element;
            };
            Value *out = get(op.getOut());
            return code.CreateFMul(out, get(op.getDout()));
          });
      auto [upper, head] = code.divide(row, problem.heads);
      auto [batch, query] = code.divide(upper, problem.q.length);
      Value *lse =
          elements.get(op.getLse(), (batch * problem.heads + head) * problem.q.length + query);
      if (problem.fusesShift)
        lse = code.CreateFMul(lse, code.real(-std::numbers::log2e));
      code.when(team.member.equals(0), [&] {
        Index index = problem.statisticsOf(batch, head) + query;
        code.store(lse, phase.pointer(problem.statistics), index);
        code.store(centre, phase.pointer(problem.statistics), index + problem.statisticsStride);
      });
    });
  });
}

/// One side of the scores: q and dout, or k and v.
struct Side {
  const Heads &dotted, &weighed;
  SharedTile dottedTile, weighedTile;

  Side(const GradientProblem &problem, bool keys, int64_t rows)
      : dotted(keys ? problem.k : problem.q), weighed(keys ? problem.v : problem.dout),
        dottedTile(dotted.tile(rows)), weighedTile(weighed.tile(rows)) {}

  int64_t bytes() const { return dottedTile.bytes() + weighedTile.bytes(); }
  Side at(Int address) const {
    Side side = *this;
    side.dottedTile.base = address;
    side.weighedTile.base = address + dottedTile.bytes();
    return side;
  }
  void copy(Phase &phase, const Index &batch, const Index &head, Int first, Value *enabled) const {
    dotted.copy(phase, dottedTile, batch, head, first, enabled);
    weighed.copy(phase, weighedTile, batch, head, first, enabled);
  }
};

/// The streamed side has two stages, so that one arrives while the other is in use.
struct Layout {
  Layout(const GradientProblem &problem, const AttentionTiling &tiling, bool ownsKeys)
      : own(problem, ownsKeys, tiling.owned()), streamed(problem, !ownsKeys, tiling.streamed),
        statistics(ownsKeys ? 2 : 0, tiling.streamed, 4),
        scratch(problem.tensorCores ? 0 : tiling.owned(), tiling.streamed, 4) {}

  int64_t stageBytes() const { return streamed.bytes() + statistics.bytes(); }
  int64_t bytes() const { return own.bytes() + 2 * stageBytes() + scratch.bytes(); }

  Side own, streamed;
  SharedTile statistics, scratch;
};

class Backward {
public:
  Backward(Phase &phase, const GradientProblem &problem, const AttentionTiling &tiling,
           bool ownsKeys)
      : phase(phase), code(phase.code), maths(code), warp(phase), problem(problem), tiling(tiling),
        ownsKeys(ownsKeys), layout(problem, tiling, ownsKeys),
        own(layout.own.at(phase.shared(layout.own.bytes()))),
        stages(phase.shared(2 * layout.stageBytes())), warpRow(phase.warp * tiling.warpRows),
        scratch{layout.scratch.at(phase.shared(layout.scratch.bytes())), warpRow},
        dottedSums(code, tiling.warpRows, own.dotted.padded),
        weighedSums(code, tiling.warpRows, ownsKeys ? own.weighed.padded : 0),
        group(problem.heads / problem.keyHeads) {
    int64_t count = ceilDiv(own.dotted.length, tiling.owned());
    auto [upper, tile] = code.divide(phase.block, count);
    std::tie(batch, head) = code.divide(upper, ownsKeys ? problem.keyHeads : problem.heads);
    // Early keys and late queries have the most work, so they start first.
    first = (ownsKeys ? code.narrow(tile) : code.integer(count - 1) - code.narrow(tile)) *
            tiling.owned();
    range = ownsKeys ? problem.queryTiles(code, first, tiling.owned(), tiling.streamed)
                     : problem.keyTiles(code, first, tiling.owned(), tiling.streamed);
    steps = ownsKeys ? range.count * group : range.count;
  }

  /// `results` are the places of dq, dk and dv.
  void build(ArrayRef<Memory> results) {
    own.copy(phase, batch, head, first, nullptr);
    fetch(code.integer(0));
    for (int64_t row = 0; !ownsKeys && row < dottedSums.ownRows; ++row) {
      Index query = code.indexOf(ownLine(row).atMost(problem.q.length - 1), problem.q.length);
      for (int64_t which : {0, 1})
        statistics[which].push_back(code.load(code.getFloatTy(), phase.pointer(problem.statistics),
                                              problem.statisticsOf(batch, head) + query +
                                                  which * problem.statisticsStride));
    }
    restore(code.repeat(steps, state(), [&](Int step, const Code::Values &before) {
      restore(before);
      awaitCopies(code, 0);
      fetch(step + 1);
      addStep(step);
      return state();
    }));
    // Without any step, the block's own rows are still on their way.
    awaitCopies(code, 0);
    if (problem.scale)
      for (Value *&sum : dottedSums.values)
        sum = code.CreateFMul(sum, code.real(*problem.scale));
    auto store = [&](const Fragment &sums, unsigned which) {
      storeRows(phase, warp, sums, problem.op->getResult(which), results[which], batch, head,
                first + warpRow);
    };
    store(dottedSums, ownsKeys ? 1 : 0);
    if (ownsKeys)
      store(weighedSums, 2);
  }

private:
  Code::Values state() const { return joined({dottedSums.values, weighedSums.values}); }
  void restore(ArrayRef<Value *> values) {
    dottedSums.values.assign(values.take_front(dottedSums.values.size()));
    weighedSums.values.assign(values.take_back(weighedSums.values.size()));
  }

  Int ownLine(int64_t row) const {
    return first + warpRow + warp.firstRow + Fragment::rowOffset(row);
  }
  /// The first line, the head and the stage of a step's tile.
  Int firstOf(Int step) { return range.at(code, ownsKeys ? step / group : step) * tiling.streamed; }
  Index headOf(Int step) {
    return ownsKeys ? head * group + code.indexOf(step % group, group)
                    : code.divide(head, group).first;
  }
  Int stageOf(Int step) const { return stages + step % 2 * layout.stageBytes(); }
  SharedTile statisticsOf(Int step) const {
    return layout.statistics.at(stageOf(step) + layout.streamed.bytes());
  }

  void fetch(Int step) {
    Index streamedHead = headOf(step);
    layout.streamed.at(stageOf(step)).copy(phase, batch, streamedHead, firstOf(step), step < steps);
    if (ownsKeys) {
      Value *rows = code.advance(phase.pointer(problem.statistics),
                                 problem.statisticsOf(batch, streamedHead));
      GlobalTile from{code.moved(rows, firstOf(step), 4), 4 * problem.statisticsStride};
      if (problem.q.length % tiling.streamed != 0)
        from.columns = code.integer(problem.q.length) - firstOf(step);
      statisticsOf(step).copy(phase, from, step < steps);
    }
    commitCopies(code);
  }

  void addStep(Int step) {
    Side tiles = layout.streamed.at(stageOf(step));
    Int zero = code.integer(0);
    Fragment weights(code, tiling.warpRows, tiling.streamed);
    Fragment slopes = weights;
    warp.add(weights, {own.dottedTile, warpRow}, {tiles.dottedTile, zero});
    warp.add(slopes, {own.weighedTile, warpRow}, {tiles.weighedTile, zero});
    derive(step, weights, slopes);
    mask(firstOf(step), weights, slopes);
    if (ownsKeys)
      warp.add(weighedSums, weights, {tiles.weighedTile, zero, true}, scratch);
    warp.add(dottedSums, slopes, {tiles.dottedTile, zero, true}, scratch);
  }

  /// The query and the key of an element of the scores.
  std::pair<Int, Int> pairAt(Int firstStreamed, int64_t row, int64_t column) const {
    Int other = firstStreamed + warp.firstColumn + Fragment::columnOffset(column);
    return ownsKeys ? std::pair(other, ownLine(row)) : std::pair(ownLine(row), other);
  }

  /// Turns dot products into weights, and the weights' gradients into the dot products'.
  void derive(Int step, Fragment &weights, Fragment &slopes) {
    Int queryHead = code.narrow(ownsKeys ? headOf(step) : head);
    Int firstStreamed = firstOf(step);
    Value *scale = code.real(problem.scale.value_or(1));
    Value *toPower = code.real(problem.scale.value_or(1) * std::numbers::log2e);
    for (int64_t column = 0; column < weights.ownColumns; ++column) {
      for (int64_t which = 0; ownsKeys && column % 2 == 0 && which < 2; ++which) {
        SharedTile tile = statisticsOf(step);
        statistics[which] =
            code.loadShared(code.getFloatTy(),
                            tile.base + warp.firstColumn * 4 +
                                (which * tile.stride + Fragment::columnOffset(column) * 4),
                            2);
      }
      for (int64_t row = 0; row < weights.ownRows; ++row) {
        auto [query, key] = pairAt(firstStreamed, row, column);
        Value *lse = statistics[0][ownsKeys ? column % 2 : row];
        Value *centre = statistics[1][ownsKeys ? column % 2 : row];
        Code::Values score = problem.score(code, weights.at(row, column), queryHead, query, key);
        Value *weight = code.exp2(
            problem.fusesShift ? maths.fma(score[0], toPower, lse)
                               : code.CreateFMul(maths.fma(score[0], scale, code.CreateFNeg(lse)),
                                                 code.real(std::numbers::log2e)));
        Value *slope = code.CreateFMul(weight, code.CreateFSub(slopes.at(row, column), centre));
        weights.at(row, column) = weight;
        slopes.at(row, column) = problem.scale ? slope : code.CreateFMul(slope, score[1]);
      }
    }
  }

  void mask(Int firstStreamed, Fragment &weights, Fragment &slopes) {
    int64_t length = layout.streamed.dotted.length;
    bool ragged = length % tiling.streamed != 0;
    Value *onEdge = ownsKeys ? problem.hidesAny(code, firstStreamed, tiling.streamed,
                                                first + warpRow, tiling.warpRows)
                             : problem.hidesAny(code, first + warpRow, tiling.warpRows,
                                                firstStreamed, tiling.streamed);
    if (ragged) {
      Value *isLast = firstStreamed + tiling.streamed >= length;
      onEdge = onEdge ? code.CreateOr(onEdge, isLast) : isLast;
    }
    if (!onEdge)
      return;
    size_t count = slopes.values.size();
    Code::Values both = joined({weights.values, slopes.values});
    both = code.changeIf(onEdge, both, [&] {
      Code::Values masked = both;
      for (auto [i, value] : llvm::enumerate(masked)) {
        auto element = static_cast<int64_t>(i % count);
        auto [query, key] =
            pairAt(firstStreamed, element / slopes.ownColumns, element % slopes.ownColumns);
        Value *visible = code.both(problem.sees(code, query, key),
                                   ragged ? (ownsKeys ? query : key) < length : nullptr);
        value = code.CreateSelect(visible, value, code.real(0));
      }
      return masked;
    });
    weights.values.assign(ArrayRef(both).take_front(count));
    slopes.values.assign(ArrayRef(both).take_back(count));
  }

  Phase &phase;
  GpuCode &code;
  Maths maths;
  WarpProduct warp;
  const GradientProblem &problem;
  const AttentionTiling &tiling;
  bool ownsKeys;
  Layout layout;
  Side own;
  Int stages, warpRow;
  Factor scratch;
  /// dq, or dk and dv.
  Fragment dottedSums, weighedSums;
  int64_t group;
  Index batch, head;
  Int first, steps;
  TileRange range;
  /// lse and the centre, for the thread's own queries or the two that it is at.
  std::array<Code::Values, 2> statistics;
};

} // namespace

void buildAttentionGrad(KernelBuilder &builder, AttentionGradOp op) {
  GradientProblem problem(builder, op);
  buildStatistics(builder, problem);
  auto results = llvm::map_to_vector(op.getResults(),
                                     [&](mlir::Value result) { return builder.placeFor(result); });
  for (bool ownsKeys : {false, true}) {
    int64_t length = ownsKeys ? problem.k.length : problem.q.length;
    // The sums and two tiles of scores must fit a thread's registers.
    int64_t summed = problem.k.padded + (ownsKeys ? problem.v.padded : 0);
    bool crowded = summed > (problem.scale ? 256 : 128);
    AttentionTiling tiling{problem.tensorCores ? 8 : 4, 16,
                           problem.tensorCores && !crowded ? 64 : 32};
    tiling.fit(length, ownsKeys ? problem.q.length : problem.k.length, builder.target.sharedBytes,
               [&](const AttentionTiling &own) { return Layout(problem, own, ownsKeys).bytes(); });
    int64_t heads = ownsKeys ? problem.keyHeads : problem.heads;
    builder.phase(problem.batches * heads * ceilDiv(length, tiling.owned()),
                  tiling.warps * WarpSize,
                  [&](Phase &phase) { Backward(phase, problem, tiling, ownsKeys).build(results); });
  }
}

} // namespace nc::ptx
