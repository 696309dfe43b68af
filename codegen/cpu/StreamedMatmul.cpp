// The schedule of a matmul of few rows. A task reads its panels once, from first byte to last.
// Where the rows fill several tiles, the next panel is fetched evenly over all of them, so that the
// memory is busy while they multiply. No setting changes the order of a sum.
#include "codegen/cpu/Matmul.h"

using llvm::Value;

namespace nc::cpu {
namespace {

constexpr int64_t LineBytes = 64;
/// How far a single tile asks ahead of what it reads.
constexpr int64_t AheadBytes = 2048;
/// With fewer, one row's sums wait for each other, and the memory has too few reads in flight.
constexpr int64_t ColumnsAtOnce = 64;
/// Less than this is not worth a thread, and more is cut into several tasks for each.
constexpr int64_t LeastTaskBytes = 32 << 10, MostTaskBytes = 2 << 20;

class StreamedMatmul {
public:
  StreamedMatmul(const Site &site, MatmulOp op, Choices &choices)
      : target(site.target), op(op), packed(op.getRhs().getDefiningOp()->getOperand(0)),
        depth(shapeOf(op.getRhs())[0]), columns(shapeOf(op.getRhs())[1]),
        rows(sizeOf(op) / columns), width(target.panelWidth()), panels(shapeOf(packed)[0]),
        units(shapeOf(packed)[1]), unitBytes(bytesOf(packed) / panels / units),
        isPairs(typeOf(packed).getElementType().isBF16()),
        halves(isPairs && !target.pairsBf16 ? 2 : 1), stride(paddedStride(units * halves)) {
    decide(choices, site.threads);
  }

  void operator()(KernelBuilder &builder) {
    builder.phase(tasks, [&](Phase &phase) {
      Code &code = phase.code;
      Value *lhs = phase.scratch(rows * stride);
      Value *sums = phase.scratch(rows * streams * width);
      Span all{code.number(0), code.number(rows)};
      Operand(phase, target, op.getLhs(), MatmulSide::Lhs, rows, depth, 0, op.getReads())
          .copyLines(all, {code.number(0), code.number(depth)}, lhs, stride);
      if (depth % halves != 0)
        code.forEach(rows, [&](const Index &row) {
          code.store(llvm::ConstantFP::get(code.getFloatTy(), 0), lhs, row * stride + depth);
        });

      auto firstOf = [&](const Index &task) {
        return code.CreateUDiv(code.valueOf(task * panels), code.number(tasks));
      };
      auto addressOf = [&](Value *panel) {
        return code.CreatePtrAdd(phase.arguments[packed].base,
                                 code.times(panel, units * unitBytes));
      };
      Value *begin = firstOf(phase.task);
      Value *end = firstOf(phase.task + 1);
      Value *run =
          code.CreateUDiv(code.plus(code.CreateSub(end, begin), streams - 1), code.number(streams));
      auto within = [&](Value *panel) { return addressOf(code.least(panel, code.plus(end, -1))); };
      code.loop(begin, code.CreateAdd(begin, run), 1, [&](Value *panel) {
        Code::Values own{addressOf(panel)};
        for (int64_t stream = 1; stream < streams; ++stream)
          own.push_back(within(code.CreateAdd(panel, code.times(run, stream))));
        Value *ahead = tiles == 1 ? code.CreatePtrAdd(own[0], code.number(AheadBytes))
                                  : within(code.plus(panel, 1));
        auto tile = [&](const Index &number, int64_t count) {
          multiplyTile(code, count, code.advance(lhs, number * (tileRows * stride)), own,
                       code.CreatePtrAdd(ahead, code.valueOf(number * (units * aheadStep()))),
                       code.advance(sums, number * (tileRows * streams * width)));
        };
        code.forEach(rows / tileRows, [&](const Index &number) { tile(number, tileRows); });
        if (rows % tileRows != 0)
          tile(rows / tileRows, rows % tileRows);
        code.forEach(streams, [&](const Index &stream) {
          Value *which = code.CreateAdd(panel, code.CreateMul(run, code.valueOf(stream)));
          Value *column = code.times(which, width);
          // A stream that has run out repeats the last panel, which must be finished only once.
          code.when(streams == 1 ? code.getTrue() : code.CreateICmpSLT(which, end), [&] {
            finishProduct(phase, op, 0, all,
                          {column, code.least(code.plus(column, width), code.number(columns))},
                          code.advance(sums, stream * width), streams * width);
          });
        });
      });
    });
  }

private:
  void decide(Choices &choices, int64_t threads) {
    tileRows =
        choices.number("tile_rows", Domain::between(1, std::min(rows, target.tileRows)), [&] {
          int64_t fewest = ceilDiv(rows, target.tileRows);
          return picked(choices, ceilDiv(rows, fewest),
                        "a decoding step of {0} reads its weights once, for {1}",
                        counted(rows, "row"), counted(fewest, "tile"));
        });
    tiles = ceilDiv(rows, tileRows);
    // The streams share the registers of one whole tile.
    streams = choices.number("streams", Domain::between(1, target.tileRows / tileRows), [&] {
      int64_t wanted = std::min(ColumnsAtOnce / width, target.tileRows / rows);
      return wanted <= 1
                 ? 1
                 : picked(choices, wanted,
                          "{0} panels are read side by side, to keep the memory busy", wanted);
    });
    tasks = choices.number("tasks", Domain::between(1, panels), [&] {
      int64_t bytes = bytesOf(packed);
      int64_t rounds = std::min<int64_t>(ceilDiv(bytes, MostTaskBytes * threads), 16);
      int64_t count = std::min({panels, rounds * threads, ceilDiv(bytes * tiles, LeastTaskBytes)});
      return picked(choices, count, "{0} KiB of weights are worth {1} on {2}", ceilDiv(bytes, 1024),
                    counted(count, "task"), counted(threads, "thread"));
    });
  }

  /// The bytes that a tile asks for with each unit of k.
  int64_t aheadStep() const { return ceilDiv(unitBytes, tiles); }

  Value *loadWeights(Code &code, Value *line, const Index &at, int64_t half) const {
    llvm::Type *f32 = code.getFloatTy();
    if (unitBytes == width)
      return code.CreateSIToFP(code.load(code.getInt8Ty(), line, at), code.vectorOf(f32));
    Value *stored = code.load(f32, line, at);
    return halves == 1 ? stored : halfOfPairs(code, stored, half == 1);
  }

  void multiplyTile(Code &code, int64_t count, Value *a, const Code::Values &b, Value *ahead,
                    Value *c) const {
    llvm::Type *f32 = code.getFloatTy();
    Index lane = code.lane(code.lanes);
    int64_t vectors = streams * target.tileVectors;
    Code::Values zeros(count * vectors, llvm::Constant::getNullValue(code.vectorOf(f32)));
    Code::Values sums = code.loop(
        code.number(0), code.number(units), 1, zeros, [&](Value *unit, const Code::Values &old) {
          Value *wanted = code.CreatePtrAdd(ahead, code.times(unit, aheadStep()));
          // A whole panel does not fit L1.
          Value *locality = code.getInt32(tiles == 1 ? 3 : 2);
          // The processor itself foresees several streams better.
          for (int64_t byte = 0; streams == 1 && byte < aheadStep(); byte += LineBytes)
            code.CreateIntrinsic(llvm::Intrinsic::prefetch, {code.getPtrTy()},
                                 {code.CreatePtrAdd(wanted, code.number(byte)), code.getInt32(0),
                                  locality, code.getInt32(1)});
          Code::Values next = old;
          Value *factors = code.advance(a, code.times(unit, halves));
          for (int64_t half = 0; half < halves; ++half) {
            Code::Values weights;
            for (Value *panel : b) {
              Value *line = code.CreatePtrAdd(panel, code.times(unit, unitBytes));
              for (int64_t v = 0; v < target.tileVectors; ++v)
                weights.push_back(loadWeights(code, line, lane + v * code.lanes, half));
            }
            for (int64_t row = 0; row < count; ++row) {
              Value *factor = code.widen(code.load(f32, factors, row * stride + half));
              for (auto [v, weight] : llvm::enumerate(weights)) {
                Value *&sum = next[row * vectors + v];
                sum = isPairs && halves == 1 ? dotPairs(code, target, sum, factor, weight)
                                             : Maths(code).fma(factor, weight, sum);
              }
            }
          }
          return next;
        });
    for (int64_t vector = 0; vector < std::ssize(sums); ++vector)
      code.store(sums[vector], c, lane + vector * code.lanes);
  }

  const Target &target;
  MatmulOp op;
  mlir::Value packed;
  int64_t depth, columns, rows, width, panels;
  /// A unit is one row of a panel: one value of k, or a pair of them.
  int64_t units, unitBytes;
  int64_t tasks = 0, tiles = 0, tileRows = 0;
  /// Runs of panels that a task reads side by side.
  int64_t streams = 0;
  bool isPairs;
  /// 2 where the processor cannot multiply pairs, so that each half is widened to f32.
  int64_t halves;
  /// From one row of the copy of lhs to the next.
  int64_t stride;
};

} // namespace

bool isStreamed(const Target &target, MatmulOp op) {
  mlir::Operation *unpack = op.getRhs().getDefiningOp();
  if (!op->hasAttr(attr::Streamed) || !llvm::isa_and_nonnull<UnpackOp, UnpackBytesOp>(unpack))
    return false;
  mlir::Value packed = unpack->getOperand(0);
  bool pairs = readsPairs(target, op.getReads());
  int64_t width = shapeOf(packed)[2] * (llvm::isa<UnpackBytesOp>(unpack) ? 4 : 1);
  return !packed.getDefiningOp() && width == target.panelWidth() &&
         (typeOf(packed).getElementType().isBF16() ? op.getReads() == Precision::BF16 : !pairs);
}

Generator scheduleStreamedMatmul(const Site &site, MatmulOp op, Choices &choices) {
  return StreamedMatmul(site, op, choices);
}

} // namespace nc::cpu
