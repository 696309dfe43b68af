#include "codegen/ptx/sm90/MatmulTiling.h"

using llvm::formatv;
using llvm::Twine;

namespace nc::ptx::sm90 {

llvm::SmallVector<mlir::BlockArgument> epilogueInputs(KernelBuilder &builder,
                                                      const MatmulProblem &problem) {
  llvm::SmallVector<mlir::BlockArgument> found;
  for (mlir::BlockArgument argument : builder.kernel.getArguments())
    if (unsigned number = argument.getArgNumber();
        sizeOf(argument) == sizeOf(problem.op->getResult(0)) &&
        number != problem.lhs.memory.pointer && number != problem.rhs.memory.pointer)
      found.push_back(argument);
  return found;
}

namespace {

/// Split-K must win by this factor. It fills the GPU at the price of traffic, while multiprocessors
/// that a launch leaves idle can serve another branch of the graph.
constexpr double SplitHandicap = 1.05;

double real(int64_t number) { return static_cast<double>(number); }

/// The sums of one of a consumer's threads, and the most that its registers hold beside the rest.
int64_t sumsOf(const MatmulTiling &own) { return own.consumerRows() * own.columns / GroupThreads; }
int64_t mostSums(const TiledMatmul &own) { return own.inRuns() ? 96 : 128; }
bool fits(const TiledMatmul &own) { return sumsOf(own.tiling) <= mostSums(own); }

class CostModel {
public:
  CostModel(KernelBuilder &builder, const MatmulProblem &problem)
      : builder(builder), problem(problem),
        size(real(problem.batches * problem.rows * problem.columns)) {
    for (mlir::Value input : epilogueInputs(builder, problem))
      moved += real(bytesOf(input)) / size;
    for (const Store &store : builder.pending)
      moved += real(bytesOf(store.value)) / size;
  }

  /// The tiling that finishes soonest, of those that agree with `decided`.
  MatmulTiling fastest(const MatmulTiling &decided) {
    const MatmulTile *asked = builder.target.tile;
    bool forced = asked && fits({problem, {asked->rows, asked->columns, asked->pingPong, 1}}) &&
                  tryTile(decided, asked->rows, asked->columns, asked->pingPong);
    if (!forced)
      for (const MatmulTile &tile : MatmulTiles)
        tryTile(decided, tile.rows, tile.columns, tile.pingPong);
    if (!best) {
      // What is decided rules out the usual tiles.
      int64_t rows = decided.rows, columns = decided.columns ? decided.columns : BandColumns;
      MatmulTiling own{rows, columns, decided.pingPong.value_or(rows == GroupRows),
                       std::max<int64_t>(decided.splitK, 1)};
      if (!tryTile(decided, rows, columns, *own.pingPong)) {
        own.blocks = 1;
        return own;
      }
    }
    TiledMatmul found{problem, *best};
    builder.choices.because(formatv(
        "for {0} x {1} x {2}, {3} {4} x {5} tiles{6}{7}: {8} of them over {9} persistent blocks "
        "take about {10:F0} cycles",
        problem.rows, problem.depth, problem.columns,
        forced ? "--matmul-tile asks for" : "the cost model prefers", best->rows, best->columns,
        *best->pingPong ? " in ping-pong" : "",
        best->splitK > 1 ? formatv(" with the depth split {0} ways", best->splitK).str() : "",
        found.items(), best->blocks, least));
    return *best;
  }

private:
  /// Returns whether there is a best tiling by now.
  bool tryTile(const MatmulTiling &decided, int64_t rows, int64_t columns, bool pingPong) {
    if ((decided.rows && decided.rows != rows) || (decided.columns && decided.columns != columns) ||
        decided.pingPong.value_or(pingPong) != pingPong)
      return best.has_value();
    TiledMatmul own{problem, {rows, columns, pingPong, std::max<int64_t>(decided.splitK, 1)}};
    MatmulTiling &tiling = own.tiling;
    int64_t mostParts =
        decided.splitK ? decided.splitK : std::clamp<int64_t>(own.allSteps() / 4, 1, MostSplitK);
    for (; tiling.splitK <= mostParts; ++tiling.splitK) {
      if (!fits(own) || (tiling.splitK - 1) * own.steps() >= own.allSteps())
        continue;
      // Launches that share a grid share the multiprocessors too.
      int64_t most = std::min(own.items(), builder.target.multiprocessors);
      for (tiling.blocks = most; tiling.blocks >= (builder.info.batch > 1 ? 1 : most);
           --tiling.blocks)
        if (double time = timeOf(own); time < least) {
          least = time;
          best = tiling;
        }
    }
    return best.has_value();
  }

  /// In cycles, roughly.
  double timeOf(const TiledMatmul &matmul) const {
    const MatmulTiling &own = matmul.tiling;
    double area = real(own.rows * own.columns);
    double products =
        real(matmul.steps()) * std::max(area / 30, real(own.rows + own.columns) * 2.5);
    double epilogue = 500 + area * (own.splitK > 1 ? 4 : moved) / 20;
    double count = real(ceilDiv(matmul.items(), own.blocks));
    double block = 3000 + (*own.pingPong ? count * std::max(products, (products + epilogue) / 2) +
                                               1.5 * epilogue
                                         : count * (products + epilogue));
    int64_t copies = builder.info.batch;
    double merging = 6000 + real(copies) * size * (real(4 * own.splitK) + moved) / 1500;
    double time = block * real(ceilDiv(own.blocks * copies, builder.target.multiprocessors));
    return own.splitK > 1 ? (time + merging) * SplitHandicap : time;
  }

  KernelBuilder &builder;
  const MatmulProblem &problem;
  /// The result's elements, and the bytes that the epilogue moves for each.
  double size, moved = 0;
  std::optional<MatmulTiling> best;
  double least = INFINITY;
};

} // namespace

MatmulTiling decideMatmul(KernelBuilder &builder, const MatmulProblem &problem) {
  Choices &choices = builder.choices;
  JointChoice<MatmulTiling> joint(choices, [&](const MatmulTiling &decided) {
    return CostModel(builder, problem).fastest(decided);
  });
  auto sofar = [&] { return TiledMatmul{problem, joint.decided}; };
  joint.number("tile_rows", &MatmulTiling::rows, Domain::oneOf({64, 128, 256}));
  joint.number("tile_columns", &MatmulTiling::columns, Domain::oneOf({64, 128, 192, 256}));
  joint.flag("ping_pong", &MatmulTiling::pingPong);
  builder.require(joint.decided.consumerRows() >= GroupRows,
                  "a warpgroup multiplies 64 rows at a time, so tile_rows = 64 needs ping_pong");
  joint.number("split_k", &MatmulTiling::splitK, splitKDomain(sofar().allSteps()));
  requireWholeSplits(builder, sofar().allSteps(), joint.decided.splitK);
  builder.require(fits(sofar()), "a thread has registers for " + Twine(mostSums(sofar())) +
                                     (sofar().inRuns() ? " long sums of FP8" : " sums") +
                                     ", but this tile gives it " + Twine(sumsOf(joint.decided)));
  joint.number("blocks", &MatmulTiling::blocks, Domain::between(1, sofar().items()));
  MatmulTiling own = joint.decided;

  // Beside the ring lie the epilogue's bands and the barriers of ping-pong.
  int64_t bands = ConsumerWarps * BandBytes + 128;
  int64_t stageBytes = (own.rows + own.columns) * SwizzleBytes;
  own.stages = choices.number("stages", Domain::between(LeastStages, MostStages), [&] {
    int64_t stages = (builder.target.sharedBytes - bands - 2048) / stageBytes;
    choices.because(
        formatv("{0} stages of {1} KiB fill the shared memory", stages, stageBytes >> 10));
    return stages;
  });
  builder.requireShared(bands + Ring::bytesFor(own.stages, stageBytes),
                        Twine(own.stages) + " stages and the epilogue");
  own.patchRows = choices.number("patch_rows", Domain::oneOf({1, 2, 4, 8, 16, 32}), [&] {
    if (int64_t down = sofar().rowTiles(); down > 16)
      choices.because(
          formatv("patches of 16 of the {0} rows of tiles share operands in the L2", down));
    return 16;
  });
  return own;
}

} // namespace nc::ptx::sm90
