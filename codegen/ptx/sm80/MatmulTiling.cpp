#include "codegen/ptx/sm80/MatmulTiling.h"

using llvm::formatv;
using llvm::Twine;

namespace nc::ptx::sm80 {

constexpr int64_t MostStages = 8;
constexpr int64_t BlockRegisters = 65536, ThreadRegisters = 256;

static int64_t stepsOf(const MatmulProblem &problem) {
  return ceilDiv(problem.depth, tileDepthOf(problem));
}

/// The tile and the split that finish soonest, of those that agree with `decided`. Time counts in
/// multiply-adds of one multiprocessor, roughly as an A100 has them.
static MatmulTiling fastest(KernelBuilder &builder, const MatmulProblem &problem,
                            const MatmulTiling &decided) {
  auto real = [](int64_t number) { return static_cast<double>(number); };
  auto sides = [](int64_t given) { return given ? Shape{given} : Shape{128, 64, 32}; };
  // What moving one element costs, from the L2 cache and through device memory.
  double cached = problem.tensorCores() ? 48 : 6;
  double stored = problem.tensorCores() ? 400 : 25;
  double launch = stored * 1e4;
  int64_t processors = builder.target.multiprocessors;
  int64_t steps = stepsOf(problem);
  auto tilesOf = [&](int64_t rows, int64_t columns) {
    return problem.batches * builder.info.batch * ceilDiv(problem.rows, rows) *
           ceilDiv(problem.columns, columns);
  };
  MatmulTiling best;
  double least = INFINITY;
  for (int64_t rows : sides(decided.rows)) {
    for (int64_t columns : sides(decided.columns)) {
      double area = real(rows * columns);
      for (int64_t parts = 1; parts <= std::clamp<int64_t>(steps / 8, 1, MostSplitK); ++parts) {
        int64_t own = ceilDiv(steps, parts);
        double block = real(own * tileDepthOf(problem)) * (area + cached * real(rows + columns)) +
                       stored * area * (parts > 1 ? 2 : 1);
        // A block alone on its multiprocessor waits for much of the time.
        double rounds = std::max(real(ceilDiv(tilesOf(rows, columns) * parts, processors)), 1.5);
        double total = block * rounds + (parts > 1 ? launch : 0);
        if (total < least && ceilDiv(steps, own) == parts) {
          least = total;
          best = {rows, columns, parts};
        }
      }
    }
  }
  builder.choices.because(formatv(
      "for {0} x {1} x {2}, the cost model expects {3} x {4} tiles{5} to finish first, as {6} "
      "blocks on {7} multiprocessors",
      problem.rows, problem.depth, problem.columns, best.rows, best.columns,
      best.splitK > 1 ? formatv(" with the depth split {0} ways", best.splitK).str() : "",
      tilesOf(best.rows, best.columns) * best.splitK, processors));
  return best;
}

static void decideWarps(KernelBuilder &builder, const MatmulProblem &problem, MatmulTiling &own) {
  Choices &choices = builder.choices;
  // A warp takes at least the 16 x 16 of one `ldmatrix`.
  auto along = [](int64_t side) {
    return side >= 64 ? Domain::oneOf({1, 2, 4}) : Domain::oneOf({1, 2});
  };
  own.warpsDown = choices.number("warps_down", along(own.rows),
                                 [&] { return std::max<int64_t>(2, own.rows / 64); });
  own.warpsAcross = choices.number("warps_across", along(own.columns), [&] {
    // FMAs hold their factors in registers too, and FP8 the products that it has yet to add.
    int64_t most = problem.lhs.elementBytes == 2 ? 128 : 64;
    int64_t sums = own.rows / own.warpsDown * own.columns / 2 / WarpSize;
    int64_t across = sums > most && own.columns >= 64 ? 4 : 2;
    choices.because(
        formatv("{0} warps leave a thread {1} sums", own.warpsDown * across, sums * 2 / across));
    return across;
  });
  int64_t threads = own.warpsDown * own.warpsAcross * WarpSize;
  int64_t sums = own.rows * own.columns / threads;
  int64_t most = std::min(ThreadRegisters, BlockRegisters / threads) / 2;
  builder.require(sums <= most, "the sums may take half of a thread's registers, which is " +
                                    Twine(most) + " with " + Twine(threads) +
                                    " threads, but take " + Twine(sums));
}

MatmulTiling decideMatmul(KernelBuilder &builder, const MatmulProblem &problem) {
  Choices &choices = builder.choices;
  JointChoice<MatmulTiling> joint(
      choices, [&](const MatmulTiling &decided) { return fastest(builder, problem, decided); });
  Domain sides = Domain::oneOf({32, 64, 128, 256});
  joint.number("tile_rows", &MatmulTiling::rows, sides);
  joint.number("tile_columns", &MatmulTiling::columns, sides);
  joint.number("split_k", &MatmulTiling::splitK, splitKDomain(stepsOf(problem)));
  MatmulTiling own = joint.decided;
  requireWholeSplits(builder, stepsOf(problem), own.splitK);
  decideWarps(builder, problem, own);

  int64_t stageBytes = stageTile(problem, own.rows, problem.lhs.flipped).bytes() +
                       stageTile(problem, own.columns, !problem.rhs.flipped).bytes();
  own.stages = choices.number("stages", Domain::between(2, MostStages), [&] {
    // Two blocks share a multiprocessor, so that one's epilogue overlaps the other's products.
    int64_t half = builder.target.sharedBytes / 2;
    choices.because(
        formatv("a stage takes {0} KiB, and 3 or 4 of them should leave half of the {1} "
                "KiB to a second block",
                ceilDiv(stageBytes, 1024), builder.target.sharedBytes >> 10));
    return std::clamp<int64_t>(half / stageBytes, 3, 4);
  });
  builder.requireShared(own.sharedBytes(stageBytes), Twine(own.stages) + " stages");

  int64_t down = ceilDiv(problem.rows, own.rows);
  Shape divisors;
  for (int64_t patch = 1; patch <= 32; ++patch)
    if (down % patch == 0)
      divisors.push_back(patch);
  own.patchRows = choices.number("patch_rows", Domain::oneOf(divisors), [&] {
    int64_t patch = llvm::upper_bound(divisors, 8)[-1];
    if (down > 1)
      choices.because(
          formatv("patches of {0} of the {1} rows of tiles share operands in the L2", patch, down));
    return patch;
  });
  return own;
}

} // namespace nc::ptx::sm80
