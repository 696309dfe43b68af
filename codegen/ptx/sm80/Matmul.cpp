// The matmul schedule. A block owns a tile of the result, and walks the depth through a ring of
// stages in shared memory that copies fill ahead of the products. Each warp then turns its sums
// into rows, through shared memory, so that the epilogue reads and writes 16 bytes a thread.
#include "codegen/ptx/common/Matmul.h"

#include "codegen/ptx/common/Schedules.h"
#include "codegen/ptx/common/WarpProduct.h"
#include "codegen/ptx/sm90/Schedules.h"

using llvm::ArrayRef;
using llvm::Value;

namespace nc::ptx {

MatmulProblem::MatmulProblem(KernelBuilder &builder, MatmulOp op)
    : op(op), batchShape(shapeOf(op.getRhs()).drop_back(2)), batches(product(batchShape)),
      depth(shapeOf(op.getLhs()).back()), columns(shapeOf(op).back()),
      rows(sizeOf(op) / batches / columns) {
  Shape left = batchShape;
  left.append({rows, depth});
  // Tensor cores read FP8 only along the depth. Anywhere else it becomes bf16, which is exact.
  if (auto a = Operand::findFp8(builder, op.getLhs(), left, false),
      b = Operand::findFp8(builder, op.getRhs(), shapeOf(op.getRhs()), true);
      a && b && builder.target.hasFp8() && op.getReads() == Precision::BF16) {
    lhs = *a;
    rhs = *b;
    builder.info.tensorCores = true;
    return;
  }
  lhs = Operand::prepare(builder, op.getLhs(), left, op.getReads(), Operand::Order::Either);
  rhs = Operand::prepare(builder, op.getRhs(), shapeOf(op.getRhs()), op.getReads(),
                         Operand::Order::Either);
  builder.info.tensorCores = lhs.elementBytes == 2;
}

Value *MatmulProblem::at(Phase &phase, const Operand &operand, const Index &batch,
                         const Index &line, const Index &along) const {
  llvm::SmallVector<Index> position(batchShape.size());
  Index rest = batch;
  for (size_t axis : llvm::reverse(llvm::seq(batchShape.size())))
    std::tie(rest, position[axis]) = phase.code.divide(rest, batchShape[axis]);
  if (&operand == &lhs)
    position.append({line, along});
  else
    position.append({along, line});
  return operand.at(phase, position);
}

namespace {

/// Of each line, in one stage.
constexpr int64_t StageBytes = 64;

/// One operand as the schedule sees it.
struct Input {
  const Operand *operand = nullptr;
  int64_t lines = 0;
  /// Whether the lines run along the contiguous axis.
  bool flipped = false;
  int64_t tileLines = 0;
  int64_t warps = 2;
  SharedTile tile;

  int64_t tiles() const { return ceilDiv(lines, tileLines); }
  int64_t warpLines() const { return tileLines / warps; }
};

class MatmulSchedule {
public:
  MatmulSchedule(KernelBuilder &builder, const MatmulProblem &problem)
      : builder(builder), problem(problem), tensorCores(problem.lhs.elementBytes <= 2),
        a{&problem.lhs, problem.rows, problem.lhs.flipped},
        b{&problem.rhs, problem.columns, !problem.rhs.flipped},
        tileDepth(StageBytes / problem.lhs.elementBytes), steps(ceilDiv(problem.depth, tileDepth)) {
    chooseTiles();
    for (Input *input : {&a, &b}) {
      int64_t bytes = input->operand->elementBytes;
      input->tile = input->flipped ? SharedTile(tileDepth, input->tileLines, bytes)
                                   : SharedTile(input->tileLines, tileDepth, bytes);
    }
    // Two blocks share a multiprocessor, so that one's epilogue overlaps the other's products.
    stages = std::clamp<int64_t>(builder.target.sharedBytes / 2 / stageBytes(), 3, 4);
  }

  void build() {
    Epilogue epilogue(builder, problem.op, splits);
    int64_t blocks = splits * problem.batches * a.tiles() * b.tiles();
    builder.phase(blocks, a.warps * b.warps * WarpSize,
                  [&](Phase &phase) { Block(*this, phase).build(epilogue); });
  }

private:
  int64_t stageBytes() const { return a.tile.bytes() + b.tile.bytes(); }

  /// Picks the tile and the splits that finish soonest. Time counts in multiply-adds of one
  /// multiprocessor, roughly as an A100 has them.
  void chooseTiles() {
    constexpr int64_t MostSplits = 32;
    auto real = [](int64_t number) { return static_cast<double>(number); };
    // What moving one element costs, from the L2 cache and through device memory.
    double cached = tensorCores ? 48 : 6;
    double stored = tensorCores ? 400 : 25;
    double launch = stored * 1e4;
    int64_t processors = builder.target.multiprocessors;
    int64_t copies = problem.batches * builder.info.batch;
    double best = INFINITY;
    for (int64_t rows : {128, 64, 32}) {
      for (int64_t columns : {128, 64, 32}) {
        int64_t tiles = copies * ceilDiv(a.lines, rows) * ceilDiv(b.lines, columns);
        double area = real(rows * columns);
        for (int64_t parts = 1; parts <= std::clamp<int64_t>(steps / 8, 1, MostSplits); ++parts) {
          int64_t own = ceilDiv(steps, parts);
          double block = real(own * tileDepth) * (area + cached * real(rows + columns)) +
                         stored * area * (parts > 1 ? 2 : 1);
          // A block alone on its multiprocessor waits for much of the time.
          double rounds = std::max(real(ceilDiv(tiles * parts, processors)), 1.5);
          double total = block * rounds + (parts > 1 ? launch : 0);
          if (total < best && ceilDiv(steps, own) == parts) {
            best = total;
            a.tileLines = rows;
            b.tileLines = columns;
            splits = parts;
          }
        }
      }
    }
    if (!tensorCores && a.tileLines == 128 && b.tileLines == 128)
      b.warps = 4;
  }

  /// The code of one block.
  class Block {
  public:
    Block(const MatmulSchedule &schedule, Phase &phase)
        : s(schedule), problem(s.problem), phase(phase), code(phase.code), warp(phase),
          sums(code, s.a.warpLines(), s.b.warpLines()),
          ring(phase.shared(
              std::max(s.stages * s.stageBytes(), s.a.warps * s.b.warps * bandBytes()))),
          warpRow(phase.warp / s.b.warps * s.a.warpLines()),
          warpColumn(phase.warp % s.b.warps * s.b.warpLines()) {
      // Blocks that run together cover a patch of the result, so they share operands in the L2.
      int64_t patch = 8;
      while (s.a.tiles() % patch != 0)
        --patch;
      auto [upper, inPatch] = code.divide(phase.block, patch);
      auto [patches, columnTile] = code.divide(upper, s.b.tiles());
      auto [matrix, patchRow] = code.divide(patches, s.a.tiles() / patch);
      std::tie(split, batch) = code.divide(matrix, problem.batches);
      firstRow = (patchRow * patch + inPatch) * s.a.tileLines;
      firstColumn = columnTile * s.b.tileLines;
      int64_t perSplit = ceilDiv(s.steps, s.splits);
      firstStep = code.narrow(split * perSplit);
      steps = code.integer(perSplit);
      if (s.steps % s.splits != 0)
        steps = steps.atMost(code.integer(s.steps) - firstStep);
    }

    void build(const Epilogue &epilogue) {
      for (int64_t step = 0; step + 1 < s.stages; ++step)
        fetch(code.integer(step));
      if (s.tensorCores)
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
      Int stage = ring + step % s.stages * s.stageBytes();
      return {input.tile.at(isLhs ? stage : stage + s.a.tile.bytes()), isLhs ? warpRow : warpColumn,
              input.flipped};
    }

    /// Starts the copies for a step, or commits an empty group past the last one.
    void fetch(Int step) {
      Int along = (firstStep + step) * s.tileDepth;
      Index alongIndex = code.indexOf(along, (s.steps + s.stages) * s.tileDepth);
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
        awaitCopies(code, s.stages - 2);
        fetch(step + (s.stages - 1));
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
      awaitCopies(code, s.stages - 2);
      Code::Values state = sums.values;
      llvm::append_range(state, load(code.integer(0), 0));
      state = code.repeat(steps, state, [&](Int step, const Code::Values &before) {
        sums.values.assign(ArrayRef(before).take_front(count));
        Code::Values current(ArrayRef(before).drop_front(count));
        for (int64_t slice = 1; slice <= slices; ++slice) {
          if (slice == slices)
            awaitCopies(code, s.stages - 2);
          // After the last stage there is nothing new, so that one is read again.
          Code::Values next =
              slice < slices ? load(step, slice) : load((step + 1).atMost(steps - 1), 0);
          if (slice == 1)
            fetch(step + (s.stages - 1));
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

    /// With 8 more elements a row, both the fragments' stores and the rows' loads spread over all
    /// banks.
    int64_t bandStride() const { return 4 * (s.b.warpLines() + 8); }
    int64_t bandBytes() const { return 16 * bandStride(); }

    /// Takes the warp's sums through the epilogue, in bands of 16 rows.
    void finish(const Epilogue &epilogue) {
      Int band = ring + phase.warp * bandBytes();
      Int own = band + warp.firstRow * bandStride() + warp.firstColumn * 4;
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
                code.storeShared(own + (Fragment::rowOffset(row) * bandStride() +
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
                band + code.narrow(row * bandStride() + unit * (4 * epilogue.lanes)),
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
  bool tensorCores;
  Input a, b;
  int64_t tileDepth;
  /// Tiles along the depth, and the blocks that share them.
  int64_t steps;
  int64_t splits = 1;
  int64_t stages = 0;
};

} // namespace

void buildMatmul(KernelBuilder &builder, MatmulOp op) {
  int64_t depth = shapeOf(op.getLhs()).back();
  if (std::max({sizeOf(op.getLhs()) / depth, depth, shapeOf(op).back()}) > INT32_MAX / 2) {
    builder.refusal = "a side of its matmul is longer than 2^30";
    return;
  }
  MatmulProblem problem(builder, op);
  if (!builder.tryHopper(builder.info.tensorCores,
                         [&] { return sm90::buildMatmul(builder, problem); }))
    MatmulSchedule(builder, problem).build();
}

} // namespace nc::ptx
