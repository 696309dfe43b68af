// The schedule of attention's gradient. As on other GPUs, one phase owns queries and sums dq, and
// one owns keys and sums dk and dv, so that no sum needs an atomic.
#include "codegen/ptx/sm90/Attention.h"

namespace nc::ptx::sm90 {
namespace {

/// Of a consumer's 232 or 240 registers.
constexpr int64_t MostSums = 192;
/// What is left beside captures or a gate.
constexpr int64_t MostSumsIfHeavy = 128;

/// One side of the scores: q and dout, or k and v.
struct Side {
  Side(const GradientProblem &problem, bool keys, int64_t rows)
      : heads(keys ? problem.keyHeads : problem.heads),
        dotted(keys ? problem.k : problem.q, problem.batches, heads, rows),
        weighed(keys ? problem.v : problem.dout, problem.batches, heads, rows) {}

  int64_t bytes() const { return dotted.tile.bytes() + weighed.tile.bytes(); }
  Tile dottedAt(Int stage) const { return dotted.tile.at(stage); }
  Tile weighedAt(Int stage) const { return weighed.tile.at(stage + dotted.tile.bytes()); }

  int64_t heads;
  HeadTiles dotted, weighed;
};

int64_t decideStreamedRows(KernelBuilder &builder, const GradientProblem &problem, bool ownsKeys) {
  auto sumsWith = [&](int64_t rows) {
    // A thread holds one in two columns of S and dP, and of dq, or dk and dv.
    return rows +
           (roundUp(problem.k.width, 64) + (ownsKeys ? roundUp(problem.v.width, 64) : 0)) / 2;
  };
  llvm::StringRef key = ownsKeys ? "dkv_tile_queries" : "dq_tile_keys";
  int64_t rows = builder.choices.number(key, Domain::oneOf({32, 64, 128}), [&] {
    int64_t count = problem.isHeavy() && sumsWith(64) > MostSumsIfHeavy ? 32 : 64;
    builder.choices.because(llvm::formatv("for {0}, tiles of {1} leave a thread {2} sums",
                                          ownsKeys ? "dk and dv" : "dq", count, sumsWith(count)));
    return count;
  });
  builder.require(sumsWith(rows) <= MostSums, "a thread has registers for " +
                                                  llvm::Twine(MostSums) + " sums, but this " + key +
                                                  " gives it " + llvm::Twine(sumsWith(rows)));
  return rows;
}

/// The schedule of one phase, and the tiles that follow from it.
struct Plan {
  Plan(KernelBuilder &builder, const GradientProblem &problem, bool ownsKeys)
      : problem(problem), ownsKeys(ownsKeys), prefix(ownsKeys ? "dkv_" : "dq_"),
        streamedRows(decideStreamedRows(builder, problem, ownsKeys)),
        own(problem, ownsKeys, OwnRows), streamed(problem, !ownsKeys, streamedRows),
        runs(builder, prefix, problem.batches, own.heads, (ownsKeys ? problem.k : problem.q).length,
             !ownsKeys),
        walk(problem, ownsKeys, OwnRows, streamedRows) {
    Choices &choices = builder.choices;
    bool wide = own.bytes() > 32 << 10;
    auto bytesWith = [&](int64_t count) {
      return Ring::bytesFor(ownStages, own.bytes()) + Ring::bytesFor(count, streamedBytes());
    };
    ownStages = choices.number(prefix + "own_stages", Domain::between(1, 2),
                               [&] { return wide && ownsKeys ? 1 : 2; });
    stages = choices.number(prefix + "stages", Domain::between(LeastStages, MostStages), [&] {
      int64_t count = wide && !ownsKeys ? 3 : 4;
      while (count > LeastStages && bytesWith(count) > builder.target.sharedBytes)
        --count;
      choices.because(llvm::formatv("their stages take {0} of the {1} KiB of shared memory",
                                    ceilDiv(bytesWith(count), 1024),
                                    builder.target.sharedBytes >> 10));
      return count;
    });
    builder.requireShared(bytesWith(stages), prefix + "own_stages and " + prefix + "stages");
  }

  int64_t statisticBytes() const { return 4 * streamedRows; }
  int64_t streamedBytes() const {
    return streamed.bytes() + (ownsKeys ? problem.statisticsRows() * statisticBytes() : 0);
  }

  /// Own, streamed, and then the statistics.
  llvm::SmallVector<TensorMap> maps() const {
    llvm::SmallVector<TensorMap> all{*own.dotted.map, *own.weighed.map, *streamed.dotted.map,
                                     *streamed.weighed.map};
    auto count = [](int64_t number) { return static_cast<uint64_t>(number); };
    if (ownsKeys)
      all.push_back({.pointer = problem.statistics.pointer,
                     .offset = count(problem.statistics.offset),
                     .elementBytes = 4,
                     .sizes = {count(problem.q.length),
                               count(problem.statisticsRows() * problem.batches * problem.heads)},
                     .strides = {count(4 * problem.statisticsStride)},
                     .boxColumns = static_cast<uint32_t>(streamedRows),
                     .boxRows = static_cast<uint32_t>(problem.statisticsRows())});
    return all;
  }

  const GradientProblem &problem;
  bool ownsKeys;
  std::string prefix;
  int64_t streamedRows;
  Side own, streamed;
  Runs runs;
  TileWalk walk;
  int64_t ownStages, stages;
};

class Backward {
public:
  Backward(Phase &phase, const Plan &plan, llvm::ArrayRef<Memory> results)
      : phase(phase), code(phase.code), plan(plan), problem(plan.problem), results(results),
        ownsKeys(plan.ownsKeys), group(problem.heads / problem.keyHeads),
        own(phase, plan.ownStages, plan.own.bytes(), Consumers),
        streamed(phase, plan.stages, plan.streamedBytes(), Consumers),
        dots(code, "dots", plan.streamedRows), dP(code, "dP", plan.streamedRows),
        dottedSums(code, "dotted", plan.own.dotted.tile.columns),
        weighedSums(code, "weighed", plan.own.weighed.tile.columns),
        weights(code, "weights", plan.streamedRows), dS(code, "dS", plan.streamedRows) {}

  void build() {
    specialize(
        phase, ownsKeys && !problem.live ? 24 : 40,
        [&] { forRuns([&](const Work &work) { produce(work); }); },
        [&](Int consumer) { forRuns([&](const Work &work) { consume(work, consumer); }); });
  }

private:
  struct Work : Runs::Run {
    /// The positions in the ring of own rows, and of the first step in the streamed one.
    Int number, position;
    TileRange range;
    Int steps;
  };

  void forRuns(llvm::function_ref<void(const Work &)> body) {
    code.repeat(plan.runs.countOf(phase), {code.integer(0)},
                [&](Int number, const Code::Values &position) -> Code::Values {
                  Work work{plan.runs.at(phase, number), number, {code, position[0]}};
                  work.range = plan.walk.of(phase, work.batch, work.head, work.first);
                  work.steps = work.range.count * (ownsKeys ? group : 1);
                  body(work);
                  return {work.position + work.steps};
                });
  }

  /// The first line and the head of a step's tile.
  Int firstOf(const Work &work, Int step) {
    return work.range.at(code, ownsKeys ? step / group : step) * plan.streamedRows;
  }
  Int headOf(const Work &work, Int step) {
    Int head = code.narrow(work.head);
    return ownsKeys ? head * group + step % group : head / group;
  }

  void produce(const Work &work) {
    Int batch = code.narrow(work.batch);
    auto load = [&](size_t map, const Side &side, Int stage, Int barrier, Int row, Int head) {
      side.dottedAt(stage).load(phase, map, barrier, {code.integer(0), row, head, batch});
      side.weighedAt(stage).load(phase, map + 1, barrier, {code.integer(0), row, head, batch});
    };
    auto stream = [&](Int step) {
      Int barrier = streamed.acquire(work.position + step, plan.streamedBytes());
      Int stage = streamed.stage(work.position + step);
      Int first = firstOf(work, step);
      Int head = headOf(work, step);
      load(2, plan.streamed, stage, barrier, first, head);
      if (ownsKeys)
        loadBox(phase, 4, stage + plan.streamed.bytes(), barrier,
                {first, (batch * problem.heads + head) * problem.statisticsRows()});
    };
    // With one stage of own rows, the first tiles can arrive while the last run still holds it.
    Int ahead = work.steps.atMost(ownsKeys ? 2 : 0);
    code.repeat(ahead, stream);
    Int filled = own.acquire(work.number, plan.own.bytes());
    load(0, plan.own, own.stage(work.number), filled, work.first, code.narrow(work.head));
    code.repeat(work.steps - ahead, [&](Int step) { stream(step + ahead); });
  }

  void consume(const Work &work, Int consumer) {
    Int zero = code.integer(0);
    Int warpRow = work.first + phase.warp * 16;
    Int ownStage = own.stage(work.number);
    ScoreGradient gradient(phase, problem, ownsKeys, work.batch, work.head, warpRow, 16);
    dottedSums.zero();
    if (ownsKeys)
      weighedSums.zero();
    own.wait(work.number);
    code.repeat(work.steps, [&](Int step) {
      Int position = work.position + step;
      Int stage = streamed.stage(position);
      Tile dotted = plan.streamed.dottedAt(stage);
      Tile weighed = plan.streamed.weighedAt(stage);
      streamed.wait(position);
      beginProducts(code);
      dots.add({plan.own.dottedAt(ownStage), consumer * GroupRows}, {dotted, zero},
               code.getFalse());
      dP.add({plan.own.weighedAt(ownStage), consumer * GroupRows}, {weighed, zero},
             code.getFalse());
      commitProducts(code);
      awaitProducts(code, 0);

      Fragment ownWeights = dots.read();
      Fragment ownDS = dP.read();
      gradient.derive(ownWeights, ownDS, firstOf(work, step),
                      ownsKeys ? headOf(work, step) : code.narrow(work.head),
                      stage + plan.streamed.bytes(), plan.statisticBytes());
      if (ownsKeys)
        weights.set(ownWeights);
      dS.set(ownDS);
      beginProducts(code);
      if (ownsKeys)
        weighedSums.add(weights, {weighed, zero, true});
      dottedSums.add(dS, {dotted, zero, true});
      commitProducts(code);
      awaitProducts(code, 0);
      // All lanes have read the statistics.
      code.syncWarp();
      streamed.release(position);
    });
    own.release(work.number);

    if (problem.scale)
      dottedSums.scale({code.real(*problem.scale), code.real(*problem.scale)});
    auto store = [&](const Sums &sums, unsigned which) {
      storeRows(phase, WarpProduct(phase), sums.read(), problem.op->getResult(which),
                results[which], work.batch, work.head, warpRow);
    };
    store(dottedSums, ownsKeys ? 1 : 0);
    if (ownsKeys)
      store(weighedSums, 2);
  }

  Phase &phase;
  GpuCode &code;
  const Plan &plan;
  const GradientProblem &problem;
  llvm::ArrayRef<Memory> results;
  bool ownsKeys;
  int64_t group;
  Ring own, streamed;
  /// A tile's dot products and dP, the gradients of its weights; then dq, or dk and dv.
  Sums dots, dP, dottedSums, weighedSums;
  RegisterFactor weights, dS;
};

} // namespace

void buildAttentionGrad(KernelBuilder &builder, const GradientProblem &problem,
                        llvm::ArrayRef<Memory> results) {
  for (bool ownsKeys : {false, true}) {
    Plan plan(builder, problem, ownsKeys);
    plan.walk.skipDeadTiles(builder);
    addPhase(builder, plan.runs.blocks, plan.maps(),
             [&](Phase &phase) { Backward(phase, plan, results).build(); });
  }
}

} // namespace nc::ptx::sm90
