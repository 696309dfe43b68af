// The matmul schedule. A block stays on its multiprocessor and takes tile after tile, so the
// producer loads the next tile's operands during the epilogue. The consumers either share each
// tile, which reads the least, or play ping-pong, so that one's epilogue overlaps the other's
// products.
#include "codegen/ptx/sm90/GroupProduct.h"
#include "codegen/ptx/sm90/MatmulTiling.h"
#include "codegen/ptx/sm90/Schedules.h"

#include <deque>

using llvm::Value;

namespace nc::ptx::sm90 {
namespace {

/// Of a run of FP8 products; see `MostFp8Steps`.
constexpr int64_t RunSteps = 8;

/// One operand as the schedule sees it.
struct Input {
  Input(const TiledMatmul &plan, bool isLhs) {
    const MatmulProblem &problem = plan.problem;
    const Operand &operand = isLhs ? problem.lhs : problem.rhs;
    int64_t lines = isLhs ? plan.tiling.rows : plan.tiling.columns;
    flipped = isLhs == operand.flipped;
    tile = {flipped ? plan.tileDepth() : lines, flipped ? lines : plan.tileDepth(),
            operand.elementBytes};
    Shape shape = problem.batchShape;
    shape.append({isLhs ? problem.rows : problem.depth, isLhs ? problem.depth : problem.columns});
    auto axes = llvm::to_vector(llvm::reverse(llvm::seq(shape.size())));
    if (operand.flipped)
      std::swap(axes[0], axes[1]);
    map = mapOf(operand, shape, axes, tile.rows);
  }

  /// Whether the lines run along the contiguous axis.
  bool flipped;
  Tile tile;
  std::optional<TensorMap> map;
};

class Block {
public:
  Block(Phase &phase, const TiledMatmul &plan, const Input &a, const Input &b,
        const Epilogue &epilogue)
      : phase(phase), code(phase.code), plan(plan), problem(plan.problem), tiling(plan.tiling),
        a(a), b(b), epilogue(epilogue), steps(plan.steps()),
        bands(phase.shared(ConsumerWarps * BandBytes)),
        pingPong(makeBarriers(phase, Shape(Consumers, GroupThreads / WarpSize))),
        ring(phase, tiling.stages, stageBytes(), *tiling.pingPong ? 1 : Consumers),
        count((code.integer(plan.items() + tiling.blocks - 1) - code.narrow(phase.block)) /
              tiling.blocks) {
    for (int64_t part = 0; part < tiling.consumerRows() / GroupRows; ++part)
      sums.emplace_back(code, llvm::formatv("sums{0}_", part).str(), tiling.columns);
    for (size_t part = 0; plan.inRuns() && part < sums.size(); ++part)
      runSums.emplace_back(code, llvm::formatv("run{0}_", part).str(), tiling.columns);
  }

  void build() {
    // Two sets of sums need every register that the producer can spare.
    specialize(
        phase, plan.inRuns() ? 24 : 40,
        [&] { code.repeat(count, [&](Int number) { produce(number); }); },
        [&](Int consumer) {
          if (!*tiling.pingPong) {
            code.repeat(count, [&](Int number) { consume(number, consumer); });
            return;
          }
          code.repeat((count + 1 - consumer) / Consumers,
                      [&](Int round) { consume(round * Consumers + consumer, consumer); });
        });
  }

private:
  struct Item {
    Int split, batch, firstRow, firstColumn;
  };

  int64_t stageBytes() const { return a.tile.bytes() + b.tile.bytes(); }

  /// The block's tile of this number.
  Item itemOf(Int number) {
    int64_t down = plan.rowTiles();
    int64_t across = plan.columnTiles();
    Int item = number * tiling.blocks + code.narrow(phase.block);
    Int matrix = item / (down * across);
    item = item % (down * across);
    Int top = item / (tiling.patchRows * across) * tiling.patchRows;
    Int height = code.integer(std::min(down, tiling.patchRows));
    if (down > tiling.patchRows && down % tiling.patchRows != 0)
      height = height.atMost(code.integer(down) - top);
    item = item % (tiling.patchRows * across);
    return {matrix / problem.batches, matrix % problem.batches, (top + item % height) * tiling.rows,
            item / height * tiling.columns};
  }

  Tile tileOf(const Input &input, Int position) const {
    return input.tile.at(ring.stage(position) + (&input == &a ? 0 : a.tile.bytes()));
  }

  void produce(Int number) {
    Item item = itemOf(number);
    llvm::SmallVector<Int> corner(2);
    for (Int rest = item.batch; int64_t size : llvm::reverse(problem.batchShape)) {
      corner.push_back(rest % size);
      rest = rest / size;
    }
    code.repeat(code.integer(steps), [&](Int step) {
      Int position = number * steps + step;
      Int barrier = ring.acquire(position, stageBytes());
      for (auto [map, input] : llvm::enumerate(std::array{&a, &b})) {
        corner[input->flipped ? 0 : 1] = input == &a ? item.firstRow : item.firstColumn;
        corner[input->flipped ? 1 : 0] = (item.split * steps + step) * plan.tileDepth();
        tileOf(*input, position).load(phase, map, barrier, corner);
      }
    });
  }

  void consume(Int number, Int consumer) {
    Item item = itemOf(number);
    Int ownRow = *tiling.pingPong ? code.integer(0) : consumer * tiling.consumerRows();
    item.firstRow = item.firstRow + ownRow;
    if (tiling.splitK == 1)
      prefetchEpilogue(item);
    // A phase is known only by its parity, so a consumer may not wait on the ring before its turn.
    if (*tiling.pingPong)
      Barrier{pingPong + consumer * 8}.wait(code, (number + 1) / Consumers - 1);
    if (runSums.empty())
      multiply(sums, ownRow, number * steps, code.integer(steps));
    else
      multiplyInRuns(ownRow, number * steps);
    if (*tiling.pingPong)
      Barrier{pingPong + (consumer ^ 1) * 8}.arrive(code, phase.lane.equals(0));
    if (runSums.empty())
      drain(number * steps + (steps - 1));
    finish(item);
  }

  /// Starts the products of `length` stages of the ring. The last of them may still be running.
  void multiply(const std::deque<Sums> &into, Int ownRow, Int first, Int length) {
    code.repeat(length, [&](Int step) {
      Int position = first + step;
      ring.wait(position);
      beginProducts(code);
      for (auto [part, own] : llvm::enumerate(into))
        own.add({tileOf(a, position), ownRow + static_cast<int64_t>(part) * GroupRows, a.flipped,
                 problem.lhs.format},
                {tileOf(b, position), code.integer(0), b.flipped, problem.rhs.format}, step >= 1);
      commitProducts(code);
      awaitProducts(code, 1);
      ring.release(position - 1, step >= 1);
    });
  }

  void drain(Int lastPosition) {
    awaitProducts(code, 0);
    ring.release(lastPosition);
  }

  void multiplyInRuns(Int ownRow, Int first) {
    // Setting the second set here frees its registers during the epilogue.
    for (auto [total, own] : llvm::zip(sums, runSums)) {
      total.zero();
      own.zero();
    }
    code.repeat(code.integer(ceilDiv(steps, RunSteps)), [&](Int run) {
      Int length = (code.integer(steps) - run * RunSteps).atMost(RunSteps);
      multiply(runSums, ownRow, first + run * RunSteps, length);
      drain(first + run * RunSteps + length - 1);
      for (auto [total, own] : llvm::zip(sums, runSums))
        total.add(own);
    });
  }

  /// Brings what the epilogue will read into the L2 cache, during the products.
  void prefetchEpilogue(const Item &item) {
    constexpr int64_t LineBytes = 128;
    for (mlir::BlockArgument input : epilogueInputs(phase.builder, problem)) {
      int64_t bytes = bytesOf(input) / sizeOf(input);
      int64_t inRow = ceilDiv(tiling.columns * bytes, LineBytes);
      Value *matrix = code.moved(phase.pointer({input.getArgNumber()}), item.batch,
                                 problem.rows * problem.columns * bytes);
      for (int64_t first = 0; first < tiling.consumerRows() * inRow; first += GroupThreads) {
        Int line = phase.thread % GroupThreads + first;
        Int row = (item.firstRow + line / inRow).atMost(problem.rows - 1);
        Int column =
            (item.firstColumn + line % inRow * (LineBytes / bytes)).atMost(problem.columns - 1);
        code.instruction(
            "prefetch.global.L2 [$0];",
            code.moved(code.moved(matrix, row, problem.columns * bytes), column, bytes));
      }
    }
  }

  /// Takes the warp's sums through the epilogue. They pass through shared memory, so that a thread
  /// has four neighbours. Groups of eight columns swap places by row there, to spread over the
  /// banks.
  void finish(const Item &item) {
    Int band = bands + phase.warp * BandBytes;
    auto addressOf = [&](Int row, Int group) {
      return band + row * (4 * BandColumns) + (group ^ row % 4) * 32;
    };
    int64_t across = tiling.columns / BandColumns;
    int64_t passes = 16 * BandColumns / 4 / WarpSize;
    bool ragged = problem.rows % tiling.rows != 0 || problem.columns % tiling.columns != 0;
    int64_t atOnce = ragged ? 1 : std::min(passes, epilogue.atOnce);
    code.repeat(code.integer(across * std::ssize(sums)), [&](Int piece) {
      // A loop cannot number registers, so each trip picks its own stores.
      for (int64_t own = 0; own < across * std::ssize(sums); ++own)
        code.when(piece.equals(own), [&] {
          for (int64_t group = 0; group < BandColumns / 8; ++group)
            for (int64_t row = 0; row < 2; ++row)
              sums[own / across].storePair(addressOf(phase.lane / 4, code.integer(group)) +
                                               phase.lane % 4 * 8 + row * 8 * 4 * BandColumns,
                                           row, own % across * (BandColumns / 4) + 2 * group);
        });
      code.syncWarp();
      Int top = item.firstRow + piece / across * GroupRows + phase.warp % 4 * 16;
      Int unit = phase.lane % 16;
      Int column = item.firstColumn + piece % across * BandColumns + unit * 4;
      code.repeat(code.integer(passes / atOnce), [&](Int group) {
        Int first = group * (2 * atOnce) + phase.lane / 16;
        Code::Values values;
        for (int64_t pass = 0; pass < atOnce; ++pass)
          values.push_back(code.vectorFrom(code.loadShared(
              code.getFloatTy(), addressOf(first + 2 * pass, unit / 2) + unit % 2 * 16, 4)));
        Int row = top + first;
        code.guard(ragged ? code.both(row < problem.rows, column < problem.columns) : nullptr,
                   [&] { handOver(item, row, column, values); });
      });
      // The next piece must wait for all lanes to have read this one.
      code.syncWarp();
    });
  }

  /// `values` are vectors from every second row.
  void handOver(const Item &item, Int row, Int column, const Code::Values &values) {
    int64_t reach = 2 * (std::ssize(values) - 1);
    Index first = (code.indexOf(item.batch, problem.batches) * problem.rows +
                   code.indexOf(row, problem.rows - reach)) *
                      problem.columns +
                  code.indexOf(column / 4, problem.columns / 4) * 4 + code.lane(4);
    llvm::SmallVector<Index> indices;
    for (int64_t pass = 0; pass < std::ssize(values); ++pass)
      indices.push_back(first + 2 * pass * problem.columns);
    epilogue.consume(phase, code.indexOf(item.split, tiling.splitK), indices, values);
  }

  Phase &phase;
  GpuCode &code;
  const TiledMatmul &plan;
  const MatmulProblem &problem;
  const MatmulTiling &tiling;
  const Input &a, &b;
  const Epilogue &epilogue;
  int64_t steps;
  Int bands, pingPong;
  Ring ring;
  /// The tiles of this block.
  Int count;
  std::deque<Sums> sums, runSums;
};

} // namespace

llvm::StringRef whyNot(const MatmulProblem &problem) {
  if (problem.rows < GroupRows || problem.columns < BandColumns)
    return "it has fewer than 64 rows or columns";
  if (problem.columns % 4 != 0)
    return "its columns are not a multiple of 4";
  TiledMatmul finest{problem, {GroupRows, BandColumns, true, 1}};
  if (!Input(finest, true).map || !Input(finest, false).map)
    return UnreadableStrides;
  // A block counts its steps in 32 bits, and split-K at most doubles them.
  if (finest.items() > INT32_MAX / 2 / finest.steps())
    return "it has too many tiles";
  return "";
}

void buildMatmul(KernelBuilder &builder, const MatmulProblem &problem) {
  TiledMatmul plan{problem, decideMatmul(builder, problem)};
  Input a(plan, true);
  Input b(plan, false);
  Epilogue epilogue(builder, problem.op, plan.tiling.splitK);
  addPhase(builder, plan.tiling.blocks, {*a.map, *b.map},
           [&](Phase &phase) { Block(phase, plan, a, b, epilogue).build(); });
}

} // namespace nc::ptx::sm90
