// The schedule of attention's gradient. So that each sum has one owner and a fixed order, the
// weights are recomputed twice: in a phase whose blocks own queries and sum dq, and in one whose
// blocks own keys and sum dk and dv over all heads of a group. Learned captures get their
// gradients in further phases of these two shapes, on any GPU.
#include "codegen/ptx/common/AttentionCaptures.h"
#include "codegen/ptx/common/AttentionWalk.h"
#include "codegen/ptx/common/Softmax.h"
#include "codegen/ptx/sm80/AttentionTiling.h"
#include "codegen/ptx/sm80/Schedules.h"

#include <numbers>

using llvm::ArrayRef;
using llvm::Value;

namespace nc::ptx::sm80 {
namespace {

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

/// The streamed side has a ring of stages, so that some arrive while one is in use.
struct Layout {
  Layout(const GradientProblem &problem, const AttentionTiling &tiling, bool ownsKeys)
      : own(problem, ownsKeys, tiling.owned()), streamed(problem, !ownsKeys, tiling.streamed),
        statistics(ownsKeys ? problem.statisticsRows() : 0, tiling.streamed, 4),
        scratch(problem.tensorCores ? 0 : tiling.owned(), tiling.streamed, 4),
        stages(tiling.stages) {}

  int64_t stageBytes() const { return streamed.bytes() + statistics.bytes(); }
  int64_t bytes() const { return own.bytes() + stages * stageBytes() + scratch.bytes(); }

  Side own, streamed;
  SharedTile statistics, scratch;
  int64_t stages;
};

class Backward {
public:
  Backward(Phase &phase, const GradientProblem &problem, const AttentionTiling &tiling,
           const TileWalk &walk, bool ownsKeys)
      : phase(phase), code(phase.code), warp(phase), problem(problem), tiling(tiling), walk(walk),
        ownsKeys(ownsKeys), layout(problem, tiling, ownsKeys),
        own(layout.own.at(phase.shared(layout.own.bytes()))),
        stages(phase.shared(tiling.stages * layout.stageBytes())),
        warpRow(phase.warp * tiling.warpRows),
        scratch{layout.scratch.at(phase.shared(layout.scratch.bytes())), warpRow},
        dottedSums(code, tiling.warpRows, own.dotted.padded),
        weighedSums(code, tiling.warpRows, ownsKeys ? own.weighed.padded : 0),
        group(problem.heads / problem.keyHeads), runs(ceilDiv(own.dotted.length, tiling.owned())) {}

  /// `results` are the places of dq, dk and dv.
  void build(ArrayRef<Memory> results) {
    takeRun(code.narrow(takeHead(runs)));
    own.copy(phase, batch, head, first, nullptr);
    fetchFirst();
    ScoreGradient gradient(phase, problem, ownsKeys, batch, head, first + warpRow, tiling.warpRows);
    restore(code.repeat(steps, state(), [&](Int step, const Code::Values &before) {
      restore(before);
      advance(step);
      addStep(step, gradient);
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

  /// For a block that owns queries: takes the softmax again for those whose lse is too large, from
  /// the products that the other phases will see. Most blocks have none, and end at once.
  void redoLargeRows() {
    takeRun(code.narrow(takeHead(runs)));
    code.when(hasLargeRow(), [&] {
      own.copy(phase, batch, head, first, nullptr);
      fetchFirst();
      Softmax softmax(phase, problem, batch, head, first + warpRow, tiling.warpRows);
      Code::Values sums(tiling.warpRows / 8, code.real(0));
      auto resume = [&](ArrayRef<Value *> values) {
        softmax.restore(values.drop_front(sums.size()));
        sums.assign(values.take_front(sums.size()));
      };
      resume(code.repeat(
          steps, joined({sums, softmax.state()}), [&](Int step, const Code::Values &before) {
            resume(before);
            advance(step);
            auto [weights, dP] = multiply(step);
            for (auto [row, factor] : llvm::enumerate(softmax.weigh(weights, firstOf(step)))) {
              sums[row] = code.CreateFMul(sums[row], factor);
              for (int64_t column = 0; column < weights.ownColumns; ++column)
                sums[row] = Maths(code).fma(weights.at(row, column), dP.at(row, column), sums[row]);
            }
            return joined({sums, softmax.state()});
          }));
      awaitCopies(code, 0);
      for (int64_t row = 0; row < std::ssize(sums); ++row) {
        Value *total = softmax.totalOf(row);
        Value *bias = code.CreateFMul(Maths(code).log(total), code.real(-std::numbers::log2e));
        Value *centre = code.CreateFDiv(softmax.overRow(sums[row]), total);
        Int query = softmax.queryOf(row);
        Value *stores = code.both(query < problem.q.length, warp.firstColumn.equals(0));
        code.when(code.both(stores, isLarge(query)), [&] {
          problem.storeStatistics(phase, batch, head, code.indexOf(query, problem.q.length),
                                  {bias, centre, softmax.maximumOf(row)});
        });
      }
    });
  }

  /// So many blocks share the runs of a head.
  void addToCaptures(const CaptureGradients &captures, int64_t splits) {
    Index split = takeHead(splits);
    Int shared = phase.shared(captures.sharedBytes(tiling.owned(), tiling.streamed));
    code.repeat((code.integer(runs + splits - 1) - code.narrow(split)) / splits, [&](Int turn) {
      takeRun(turn * splits + code.narrow(split));
      own.copy(phase, batch, head, first, nullptr);
      fetchFirst();
      ScoreGradient gradient(phase, problem, ownsKeys, batch, head, first + warpRow,
                             tiling.warpRows);
      code.repeat(steps, [&](Int step) {
        advance(step);
        std::vector<LearnedTerms> terms;
        derive(step, gradient, &terms);
        captures.add(
            phase,
            {batch, head, split, first, firstOf(step), tiling.owned(), tiling.streamed, shared},
            terms);
      });
      awaitCopies(code, 0);
    });
  }

private:
  /// Returns the block's number among the `count` of its head.
  Index takeHead(int64_t count) {
    auto [upper, number] = code.divide(phase.block, count);
    std::tie(batch, head) = code.divide(upper, ownsKeys ? problem.keyHeads : problem.heads);
    return number;
  }

  /// Early keys and late queries have the most work, so they have the first numbers.
  void takeRun(Int number) {
    first = (ownsKeys ? number : code.integer(runs - 1) - number) * tiling.owned();
    range = walk.of(phase, batch, head, first);
    steps = ownsKeys ? range.count * group : range.count;
  }

  Value *isLarge(Int query) {
    int64_t queries = problem.q.length;
    Value *lse =
        problem.lseOf(phase, batch, head, code.indexOf(query.atMost(queries - 1), queries));
    Value *large = code.CreateFCmpOGT(code.CreateUnaryIntrinsic(llvm::Intrinsic::fabs, lse),
                                      code.real(LargestLse));
    return code.both(large,
                     problem.unguarded ? code.CreateFCmpONE(lse, code.real(-INFINITY)) : nullptr);
  }

  /// Each warp looks at all the block's queries, so that they agree without a barrier.
  Value *hasLargeRow() {
    Value *found = code.getFalse();
    for (int64_t row = 0; row < tiling.owned(); row += WarpSize)
      found = code.CreateOr(found, isLarge(first + (phase.lane + row).atMost(tiling.owned() - 1)));
    return code.instruction("vote.sync.any.pred $0, $1, -1;", {found}, code.getInt1Ty())[0];
  }

  Code::Values state() const { return joined({dottedSums.values, weighedSums.values}); }
  void restore(ArrayRef<Value *> values) {
    dottedSums.values.assign(values.take_front(dottedSums.values.size()));
    weighedSums.values.assign(values.take_back(weighedSums.values.size()));
  }

  /// The first line, the head and the stage of a step's tile.
  Int firstOf(Int step) { return range.at(code, ownsKeys ? step / group : step) * tiling.streamed; }
  Index headOf(Int step) {
    return ownsKeys ? head * group + code.indexOf(step % group, group)
                    : code.divide(head, group).first;
  }
  Int stageOf(Int step) const { return stages + step % tiling.stages * layout.stageBytes(); }
  SharedTile statisticsOf(Int step) const {
    return layout.statistics.at(stageOf(step) + layout.streamed.bytes());
  }

  void fetchFirst() {
    for (int64_t step = 0; step + 1 < tiling.stages; ++step)
      fetch(code.integer(step));
  }
  /// Waits for this step's stage, and refills the one that all warps have left by then.
  void advance(Int step) {
    awaitCopies(code, tiling.stages - 2);
    fetch(step + (tiling.stages - 1));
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

  /// A step's dot products, and dP, the gradients of its weights.
  std::pair<Fragment, Fragment> multiply(Int step) {
    Side tiles = layout.streamed.at(stageOf(step));
    Fragment dots(code, tiling.warpRows, tiling.streamed);
    Fragment dP = dots;
    warp.add(dots, {own.dottedTile, warpRow}, {tiles.dottedTile, code.integer(0)});
    warp.add(dP, {own.weighedTile, warpRow}, {tiles.weighedTile, code.integer(0)});
    return {dots, dP};
  }

  /// A step's weights and dS.
  std::pair<Fragment, Fragment> derive(Int step, ScoreGradient &gradient,
                                       std::vector<LearnedTerms> *learned = nullptr) {
    auto [weights, dS] = multiply(step);
    SharedTile statistics = statisticsOf(step);
    gradient.derive(weights, dS, firstOf(step), code.narrow(ownsKeys ? headOf(step) : head),
                    statistics.base, statistics.stride, learned);
    return {weights, dS};
  }

  void addStep(Int step, ScoreGradient &gradient) {
    Side tiles = layout.streamed.at(stageOf(step));
    Int zero = code.integer(0);
    auto [weights, dS] = derive(step, gradient);
    if (ownsKeys)
      warp.add(weighedSums, weights, {tiles.weighedTile, zero, true}, scratch);
    warp.add(dottedSums, dS, {tiles.dottedTile, zero, true}, scratch);
  }

  Phase &phase;
  GpuCode &code;

  WarpProduct warp;
  const GradientProblem &problem;
  const AttentionTiling &tiling;
  const TileWalk &walk;
  bool ownsKeys;
  Layout layout;
  Side own;
  Int stages, warpRow;
  Factor scratch;
  /// dq, or dk and dv.
  Fragment dottedSums, weighedSums;
  /// The heads that share keys, and the runs of own rows in a head.
  int64_t group, runs;
  Index batch, head;
  Int first, steps;
  TileRange range;
};

AttentionNeeds needsOf(const GradientProblem &problem, bool ownsKeys) {
  // The sums and two tiles of scores must fit a thread's registers.
  int64_t summed = problem.k.padded + (ownsKeys ? problem.v.padded : 0);
  bool crowded = summed > (problem.scale ? 256 : 128);
  return {.ownsKeys = ownsKeys,
          .ownLength = (ownsKeys ? problem.k : problem.q).length,
          .streamedLength = (ownsKeys ? problem.q : problem.k).length,
          .summed = summed,
          .scoreTiles = 2,
          .preferred = {problem.tensorCores ? 8 : 4, 16, problem.tensorCores && !crowded ? 64 : 32},
          .sharedBytes = [&problem, ownsKeys](const AttentionTiling &own) {
            return Layout(problem, own, ownsKeys).bytes();
          }};
}

int64_t runsOf(const GradientProblem &problem, const AttentionTiling &tiling, bool ownsKeys) {
  return ceilDiv((ownsKeys ? problem.k : problem.q).length, tiling.owned());
}

/// With `blocks` for each head.
void addPhase(KernelBuilder &builder, const GradientProblem &problem, const AttentionTiling &tiling,
              bool ownsKeys, int64_t blocks, llvm::function_ref<void(Backward &)> body) {
  TileWalk walk(problem, ownsKeys, tiling.owned(), tiling.streamed);
  walk.skipDeadTiles(builder);
  int64_t heads = ownsKeys ? problem.keyHeads : problem.heads;
  builder.phase(problem.batches * heads * blocks, tiling.warps * WarpSize, [&](Phase &phase) {
    Backward backward(phase, problem, tiling, walk, ownsKeys);
    body(backward);
  });
}

} // namespace

void redoLargeRows(KernelBuilder &builder, const GradientProblem &problem) {
  AttentionTiling tiling = needsOf(problem, false).fitted(builder.target);
  addPhase(builder, problem, tiling, /*ownsKeys=*/false, runsOf(problem, tiling, false),
           [](Backward &block) { block.redoLargeRows(); });
}

void buildAttentionGrad(KernelBuilder &builder, const GradientProblem &problem,
                        ArrayRef<Memory> results) {
  for (bool ownsKeys : {false, true}) {
    AttentionTiling tiling =
        needsOf(problem, ownsKeys).decide(builder, ownsKeys ? "dkv_" : "dq_", /*hasStages=*/true);
    addPhase(builder, problem, tiling, ownsKeys, runsOf(problem, tiling, ownsKeys),
             [&](Backward &block) { block.build(results); });
  }
}

void buildCaptureGradients(KernelBuilder &builder, const GradientProblem &problem) {
  for (bool ownsKeys : {false, true}) {
    CaptureGradients captures(problem, ownsKeys);
    if (captures.empty())
      continue;
    AttentionNeeds needs = needsOf(problem, ownsKeys);
    // A thread holds a term, and may hold an address, for each of its scores.
    needs.preferred = {4, 16, 32};
    needs.sharedBytes = [&](const AttentionTiling &own) {
      return Layout(problem, own, ownsKeys).bytes() +
             captures.sharedBytes(own.owned(), own.streamed);
    };
    AttentionTiling tiling = needs.fitted(builder.target);
    int64_t splits =
        captures.start(builder, runsOf(problem, tiling, ownsKeys), tiling.warps * WarpSize);
    addPhase(builder, problem, tiling, ownsKeys, splits,
             [&](Backward &block) { block.addToCaptures(captures, splits); });
    captures.finish(builder);
  }
}

} // namespace nc::ptx::sm80
