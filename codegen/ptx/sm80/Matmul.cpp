// The matmul schedule. A block owns a tile of the result, and walks the depth through a ring of
// stages in shared memory that copies fill ahead of the products. Each warp then turns its sums
// into rows, through shared memory, so that the epilogue reads and writes 16 bytes a thread.
#include "codegen/ptx/common/WarpProduct.h"
#include "codegen/ptx/sm80/MatmulTiling.h"
#include "codegen/ptx/sm80/Schedules.h"

using llvm::ArrayRef;
using llvm::Value;

namespace nc::ptx::sm80 {
namespace {

/// One operand as the schedule sees it.
struct Input {
  const Operand *operand = nullptr;
  int64_t lines = 0;
  /// Whether the lines run along the contiguous axis.
  bool flipped = false;
  int64_t tileLines = 0;
  int64_t warps = 0;
  SharedTile tile;

  int64_t tiles() const { return ceilDiv(lines, tileLines); }
  int64_t warpLines() const { return tileLines / warps; }
};

class MatmulSchedule {
public:
  MatmulSchedule(KernelBuilder &builder, const MatmulProblem &problem, const MatmulTiling &tiling)
      : builder(builder), problem(problem), tiling(tiling),
        a{&problem.lhs, problem.rows, problem.lhs.flipped, tiling.rows, tiling.warpsDown},
        b{&problem.rhs, problem.columns, !problem.rhs.flipped, tiling.columns, tiling.warpsAcross},
        tileDepth(tileDepthOf(problem)), steps(ceilDiv(problem.depth, tileDepth)) {
    for (Input *input : {&a, &b})
      input->tile = stageTile(problem, input->tileLines, input->flipped);
  }

  void build() {
    Epilogue epilogue(builder, problem.op, tiling.splitK);
    int64_t blocks = tiling.splitK * problem.batches * a.tiles() * b.tiles();
    builder.phase(blocks, a.warps * b.warps * WarpSize,
                  [&](Phase &phase) { Block(*this, phase).build(epilogue); });
  }

private:
  int64_t stageBytes() const { return a.tile.bytes() + b.tile.bytes(); }

  /// The code of one block.
  class Block {
  public:
    Block(const MatmulSchedule &schedule, Phase &phase)
        : s(schedule), problem(s.problem), tiling(s.tiling), phase(phase), code(phase.code),
          warp(phase), sums(code, s.a.warpLines(), s.b.warpLines()),
          ring(phase.shared(tiling.sharedBytes(s.stageBytes()))),
          warpRow(phase.warp / s.b.warps * s.a.warpLines()),
          warpColumn(phase.warp % s.b.warps * s.b.warpLines()) {
      int64_t patch = tiling.patchRows;
      auto [upper, inPatch] = code.divide(phase.block, patch);
      auto [patches, columnTile] = code.divide(upper, s.b.tiles());
      auto [matrix, patchRow] = code.divide(patches, s.a.tiles() / patch);
      std::tie(split, batch) = code.divide(matrix, problem.batches);
      firstRow = (patchRow * patch + inPatch) * s.a.tileLines;
      firstColumn = columnTile * s.b.tileLines;
      int64_t perSplit = ceilDiv(s.steps, tiling.splitK);
      firstStep = code.narrow(split * perSplit);
      steps = code.integer(perSplit);
      if (s.steps % tiling.splitK != 0)
        steps = steps.atMost(code.integer(s.steps) - firstStep);
    }

    void build(const Epilogue &epilogue) {
      for (int64_t step = 0; step + 1 < tiling.stages; ++step)
        fetch(code.integer(step));
      if (problem.tensorCores())
        multiplyLoadingAhead();
      else
        multiply();
      // The bands take the ring's place.
      awaitCopies(code, 0);
      finish(epilogue);
    }

  private:
    Factor factor(const Input &input, Int step) const {
      bool isLhs = &input == &s.a;
      Int stage = ring + step % tiling.stages * s.stageBytes();
      return {input.tile.at(isLhs ? stage : stage + s.a.tile.bytes()), isLhs ? warpRow : warpColumn,
              input.flipped};
    }

    /// Starts the copies for a step, or commits an empty group past the last one.
    void fetch(Int step) {
      Int along = (firstStep + step) * s.tileDepth;
      Index alongIndex = code.indexOf(along, (s.steps + tiling.stages) * s.tileDepth);
      for (const auto &[input, first] : {std::pair(&s.a, firstRow), std::pair(&s.b, firstColumn)}) {
        const Operand &operand = *input->operand;
        GlobalTile from{problem.at(phase, operand, batch, first, alongIndex),
                        operand.strides.end()[operand.flipped ? -1 : -2]};
        if (input->lines % input->tileLines != 0)
          from.rows = code.integer(input->lines) - code.narrow(first);
        if (problem.depth % s.tileDepth != 0)
          from.columns = code.integer(problem.depth) - along;
        if (input->flipped)
          std::swap(from.rows, from.columns);
        factor(*input, step).tile.copy(phase, from, step < steps);
      }
      commitCopies(code);
    }

    void multiply() {
      sums.values = code.repeat(steps, sums.values, [&](Int step, const Code::Values &before) {
        sums.values = before;
        awaitCopies(code, tiling.stages - 2);
        fetch(step + (tiling.stages - 1));
        warp.add(sums, factor(s.a, step), factor(s.b, step));
        return sums.values;
      });
    }

    /// Each slice of a stage is loaded into registers while the one before it is multiplied, also
    /// across the barrier between two stages.
    void multiplyLoadingAhead() {
      auto load = [&](Int step, int64_t slice) {
        Code::Values all =
            warp.load(factor(s.a, step), WarpProduct::Side::Rows, 0, s.a.warpLines(), slice);
        llvm::append_range(all, warp.load(factor(s.b, step), WarpProduct::Side::Columns, 0,
                                          s.b.warpLines(), slice));
        return all;
      };
      size_t count = sums.values.size();
      size_t ofRows = s.a.warpLines() / 4;
      int64_t slices = StageBytes / 2 / WarpProduct::StepDepth;
      awaitCopies(code, tiling.stages - 2);
      Code::Values state = sums.values;
      llvm::append_range(state, load(code.integer(0), 0));
      state = code.repeat(steps, state, [&](Int step, const Code::Values &before) {
        sums.values.assign(ArrayRef(before).take_front(count));
        Code::Values current(ArrayRef(before).drop_front(count));
        for (int64_t slice = 1; slice <= slices; ++slice) {
          if (slice == slices)
            awaitCopies(code, tiling.stages - 2);
          // After the last stage there is nothing new, so that one is read again.
          Code::Values next =
              slice < slices ? load(step, slice) : load((step + 1).atMost(steps - 1), 0);
          if (slice == 1)
            fetch(step + (tiling.stages - 1));
          ArrayRef<Value *> a = ArrayRef(current).take_front(ofRows),
                            b = ArrayRef(current).drop_front(ofRows);
          if (problem.lhs.elementBytes == 1)
            warp.multiplyFp8(sums, a, problem.lhs.format, b, problem.rhs.format);
          else
            warp.multiply(sums, a, b);
          current = next;
        }
        Code::Values after = sums.values;
        llvm::append_range(after, current);
        return after;
      });
      sums.values.assign(ArrayRef(state).take_front(count));
    }

    /// Takes the warp's sums through the epilogue, in bands of 16 rows.
    void finish(const Epilogue &epilogue) {
      Int band = ring + phase.warp * tiling.bandBytes();
      Int own = band + warp.firstRow * tiling.bandStride() + warp.firstColumn * 4;
      int64_t units = s.b.warpLines() / epilogue.lanes;
      int64_t passes = 16 * units / WarpSize;
      bool ragged = s.a.lines % s.a.tileLines != 0 || s.b.lines % s.b.tileLines != 0;
      int64_t atOnce = ragged ? 1 : std::min(passes, epilogue.atOnce);
      Index lane = code.indexOf(phase.lane, WarpSize);
      Index rowOfWarp = code.indexOf(phase.warp / s.b.warps, s.a.warps) * s.a.warpLines();
      Index columnOfWarp = code.indexOf(phase.warp % s.b.warps, s.b.warps) * s.b.warpLines();

      code.forEach(sums.ownRows / 2, [&](const Index &which) {
        // A loop cannot number registers, so each trip picks its own stores.
        for (int64_t first = 0; first < sums.ownRows; first += 2)
          code.when(code.narrow(which).equals(first / 2), [&] {
            for (int64_t row = 0; row < 2; ++row)
              for (int64_t column = 0; column < sums.ownColumns; column += 2)
                code.storeShared(own + (Fragment::rowOffset(row) * tiling.bandStride() +
                                        Fragment::columnOffset(column) * 4),
                                 {sums.at(first + row, column), sums.at(first + row, column + 1)});
          });
        code.syncWarp();
        code.forEach(passes / atOnce, [&](const Index &group) {
          llvm::SmallVector<std::pair<Index, Index>> places;
          Code::Values values;
          for (int64_t pass = 0; pass < atOnce; ++pass) {
            auto [row, unit] = code.divide((group * atOnce + pass) * WarpSize + lane, units);
            Code::Values read = code.loadShared(
                code.getFloatTy(),
                band + code.narrow(row * tiling.bandStride() + unit * (4 * epilogue.lanes)),
                epilogue.lanes);
            values.push_back(read.size() > 1 ? code.vectorFrom(read) : read[0]);
            places.emplace_back(firstRow + rowOfWarp + which * 16 + row,
                                firstColumn + columnOfWarp + unit * epilogue.lanes);
          }
          handOver(epilogue, places, values, ragged);
        });
        // The next band must wait for all lanes to have read this one.
        code.syncWarp();
      });
    }

    void handOver(const Epilogue &epilogue, ArrayRef<std::pair<Index, Index>> places,
                  ArrayRef<Value *> values, bool ragged) {
      int64_t lanes = epilogue.lanes;
      auto indexAt = [&](const Index &row, const Index &column) {
        return (batch * problem.rows + row) * problem.columns + column +
               (lanes > 1 ? code.lane(lanes) : 0);
      };
      if (!ragged) {
        auto indices = llvm::map_to_vector(
            places, [&](const auto &place) { return indexAt(place.first, place.second); });
        epilogue.consume(phase, split, indices, values);
        return;
      }
      Int row = code.narrow(places[0].first);
      Int column = code.narrow(places[0].second);
      code.when(code.both(row < problem.rows, column < problem.columns), [&] {
        epilogue.consume(phase, split,
                         indexAt(code.indexOf(row, problem.rows),
                                 code.indexOf(column / lanes, problem.columns / lanes) * lanes),
                         values);
      });
    }

    const MatmulSchedule &s;
    const MatmulProblem &problem;
    const MatmulTiling &tiling;
    Phase &phase;
    GpuCode &code;
    WarpProduct warp;
    Fragment sums;
    Int ring, warpRow, warpColumn;
    Index split, batch, firstRow, firstColumn;
    Int firstStep, steps;
  };

  KernelBuilder &builder;
  const MatmulProblem &problem;
  MatmulTiling tiling;
  Input a, b;
  int64_t tileDepth;
  /// Tiles along the depth.
  int64_t steps;
};

} // namespace

void buildMatmul(KernelBuilder &builder, const MatmulProblem &problem) {
  MatmulSchedule(builder, problem, decideMatmul(builder, problem)).build();
}

} // namespace nc::ptx::sm80
