// The schedule of attention, after FlashAttention-3. While the matrix units weigh one tile of
// values, a consumer takes the softmax of the next tile of scores.
#include "codegen/ptx/common/Softmax.h"
#include "codegen/ptx/sm90/Attention.h"

namespace nc::ptx::sm90 {
namespace {

int64_t decideKeys(Choices &choices, const AttentionProblem &problem) {
  return choices.number("tile_keys", Domain::oneOf({64, 128}), [&] {
    bool roomy = problem.scale || (problem.v.width <= 64 && !problem.isHeavy());
    choices.because(llvm::formatv(
        "beside heads of {0}{1}, the registers hold the scores of {2} keys", problem.v.width,
        problem.scale ? "" : " and a score function", roomy ? 128 : 64));
    return roomy ? 128 : 64;
  });
}

/// The schedule, and the tiles that follow from it.
struct Plan {
  Plan(KernelBuilder &builder, const AttentionProblem &problem)
      : problem(problem), keys(decideKeys(builder.choices, problem)),
        q(problem.q, problem.batches, problem.heads, OwnRows),
        k(problem.k, problem.batches, problem.keyHeads, keys),
        v(problem.v, problem.batches, problem.keyHeads, keys),
        runs(builder, "", problem.batches, problem.heads, problem.q.length, true),
        walk(problem, /*ownsKeys=*/false, OwnRows, keys) {
    Choices &choices = builder.choices;
    queryStages = choices.number("query_stages", Domain::between(1, 2), [] { return 2; });
    stages = choices.number("stages", Domain::between(LeastStages, MostStages), [&] {
      choices.because("with 2 stages, one tile arrives while the other is in use");
      return 2;
    });
    builder.requireShared(Ring::bytesFor(queryStages, q.tile.bytes()) +
                              Ring::bytesFor(stages, k.tile.bytes()) +
                              Ring::bytesFor(stages, v.tile.bytes()),
                          "the stages of q, k and v");
    pingPong = choices.flag("ping_pong", true, [&] {
      choices.because("in ping-pong, one warpgroup's softmax overlaps the other's products");
      return true;
    });
  }

  const AttentionProblem &problem;
  /// In a tile.
  int64_t keys;
  HeadTiles q, k, v;
  Runs runs;
  TileWalk walk;
  /// Of the ring of queries, and of those of keys and values.
  int64_t queryStages, stages;
  bool pingPong;
};

class Forward {
public:
  Forward(Phase &phase, const Plan &plan, AttentionOp op, Memory out, Memory lse)
      : phase(phase), code(phase.code), plan(plan), problem(plan.problem), op(op), out(out),
        lse(lse), queries(phase, plan.queryStages, plan.q.tile.bytes(), Consumers),
        keys(phase, plan.stages, plan.k.tile.bytes(), Consumers),
        values(phase, plan.stages, plan.v.tile.bytes(), Consumers),
        scores(code, "scores", plan.keys), mixed(code, "mixed", plan.v.tile.columns),
        weights(code, "weights", plan.keys) {}

  void build() {
    specialize(
        phase, 24, [&] { forRuns([&](const Work &work) { produce(work); }); },
        [&](Int consumer) {
          PingPong pingPong(code, consumer, plan.pingPong);
          forRuns([&](const Work &work) { consume(work, consumer, pingPong); });
          pingPong.end();
        });
  }

private:
  struct Work : Runs::Run {
    /// The positions in the ring of queries, and of the first tile in those of keys and values.
    Int number, position;
    TileRange range;
  };

  void forRuns(llvm::function_ref<void(const Work &)> body) {
    code.repeat(plan.runs.countOf(phase), {code.integer(0)},
                [&](Int number, const Code::Values &position) -> Code::Values {
                  Work work{plan.runs.at(phase, number), number, {code, position[0]}};
                  work.range = plan.walk.of(phase, work.batch, work.head, work.first);
                  body(work);
                  return {work.position + work.range.count};
                });
  }

  void produce(const Work &work) {
    auto load = [&](size_t map, const Ring &ring, const Tile &tile, Int position, Int row,
                    Int head) {
      Int barrier = ring.acquire(position, tile.bytes());
      tile.at(ring.stage(position))
          .load(phase, map, barrier, {code.integer(0), row, head, code.narrow(work.batch)});
    };
    Int head = code.narrow(work.head);
    load(0, queries, plan.q.tile, work.number, work.first, head);
    head = head / (problem.heads / problem.keyHeads);
    // Keys are needed one step before their values.
    code.repeat(work.range.count + 1, [&](Int step) {
      code.when(step < work.range.count, [&] {
        load(1, keys, plan.k.tile, work.position + step, firstKey(work, step), head);
      });
      code.when(step >= 1, [&] {
        load(2, values, plan.v.tile, work.position + step - 1, firstKey(work, step - 1), head);
      });
    });
  }

  Int firstKey(const Work &work, Int step) { return work.range.at(code, step) * plan.keys; }

  void consume(const Work &work, Int consumer, const PingPong &pingPong) {
    Int zero = code.integer(0);
    Int warpRow = work.first + phase.warp * 16;
    Softmax softmax(phase, problem, work.batch, work.head, warpRow, 16);
    auto startScores = [&](Int position) {
      scores.add({plan.q.tile.at(queries.stage(work.number)), consumer * GroupRows},
                 {plan.k.tile.at(keys.stage(position)), zero}, code.getFalse());
      commitProducts(code);
    };
    auto startMixing = [&](Int position) {
      mixed.add(weights, {plan.v.tile.at(values.stage(position)), zero, true});
      commitProducts(code);
    };

    mixed.zero();
    queries.wait(work.number);
    softmax.restore(code.changeIf(work.range.count >= 1, softmax.state(), [&] {
      keys.wait(work.position);
      pingPong.take();
      beginProducts(code);
      startScores(work.position);
      pingPong.pass();
      awaitProducts(code, 0);
      keys.release(work.position);
      Fragment first = scores.read();
      softmax.weigh(first, firstKey(work, zero));
      weights.set(first);

      Code::Values state = code.repeat(
          work.range.count - 1, softmax.state(), [&](Int step, const Code::Values &before) {
            softmax.restore(before);
            Int position = work.position + step;
            keys.wait(position + 1);
            values.wait(position);
            pingPong.take();
            beginProducts(code);
            startScores(position + 1);
            startMixing(position);
            pingPong.pass();
            awaitProducts(code, 1);
            keys.release(position + 1);
            Fragment next = scores.read();
            Code::Values factors = softmax.weigh(next, firstKey(work, step + 1));
            awaitProducts(code, 0);
            values.release(position);
            if (!factors.empty())
              mixed.scale(factors);
            weights.set(next);
            return softmax.state();
          });

      Int last = work.position + work.range.count - 1;
      values.wait(last);
      beginProducts(code);
      startMixing(last);
      awaitProducts(code, 0);
      values.release(last);
      return state;
    }));
    queries.release(work.number);
    Fragment result = mixed.read();
    softmax.finish(result, lse);
    storeRows(phase, WarpProduct(phase), result, op.getOut(), out, work.batch, work.head, warpRow);
  }

  Phase &phase;
  GpuCode &code;
  const Plan &plan;
  const AttentionProblem &problem;
  AttentionOp op;
  Memory out, lse;
  Ring queries, keys, values;
  Sums scores, mixed;
  RegisterFactor weights;
};

} // namespace

void buildAttention(KernelBuilder &builder, const AttentionProblem &problem, AttentionOp op) {
  Plan plan(builder, problem);
  plan.walk.skipDeadTiles(builder);
  Memory out = builder.placeFor(storedForm(op.getOut()));
  Memory lse = builder.placeFor(op.getLse());
  addPhase(builder, plan.runs.blocks, {*plan.q.map, *plan.k.map, *plan.v.map},
           [&](Phase &phase) { Forward(phase, plan, op, out, lse).build(); });
}

} // namespace nc::ptx::sm90
