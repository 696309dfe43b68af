// The schedule of a matmul of few rows. A task reads its panels once, from first byte to last.
// Where the rows fill several tiles, the next panel is fetched evenly over all of them, so that the
// memory is busy while they multiply. No setting changes the order of a sum.
#include "codegen/cpu/Matmul.h"

#include <numeric>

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
/// More rows than this would not stay in L2 while the panels pass.
constexpr int64_t UsualRows = 64;
/// So many pairs of int8 times pairs of i16 always add up within an i32.
constexpr int64_t IntegerUnits = INT32_MAX / (2 * 128 * RowSteps);

class StreamedMatmul {
public:
  StreamedMatmul(const Site &site, MatmulOp op, Choices &choices)
      : target(site.target), op(op), packed(op.getRhs().getDefiningOp()->getOperand(0)),
        depth(shapeOf(op.getRhs())[0]), columns(shapeOf(op.getRhs())[1]),
        allRows(sizeOf(op) / columns), width(target.panelWidth()), panels(shapeOf(packed)[0]),
        units(shapeOf(packed)[1]), unitBytes(bytesOf(packed) / panels / units),
        isInteger(unitBytes == 2 * width), isPairs(typeOf(packed).getElementType().isBF16()),
        halves(isPairs && !target.pairsBf16 ? 2 : 1),
        stride(paddedStride(units * halves + isInteger)) {
    decide(choices, site.threads);
  }

  void operator()(KernelBuilder &builder) {
    builder.phase(allRows / rows * tasks, [&](Phase &phase) {
      Code &code = phase.code;
      // The blocks of rows take a run of panels at the same time, so it is fetched once.
      auto [runNumber, block] = code.divide(phase.task, allRows / rows);
      Index firstRow = block * rows;
      Value *lhs = phase.scratch(rows * stride);
      Value *sums = phase.scratch(rows * streams * width);
      Span all{code.valueOf(firstRow), code.valueOf(firstRow + rows)};
      copyRows(phase, firstRow, all, lhs);

      auto firstOf = [&](const Index &task) {
        return code.CreateUDiv(code.valueOf(task * panels), code.number(tasks));
      };
      auto addressOf = [&](Value *panel) {
        return code.CreatePtrAdd(phase.arguments[packed].base,
                                 code.times(panel, units * unitBytes));
      };
      Value *begin = firstOf(runNumber);
      Value *end = firstOf(runNumber + 1);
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
    llvm::SmallVector<int64_t> divisors;
    for (int64_t size = 1; size <= allRows; ++size)
      if (allRows % size == 0)
        divisors.push_back(size);
    rows = choices.number("block_rows", Domain::oneOf(divisors), [&] {
      return *llvm::lower_bound(divisors, std::min(allRows, UsualRows));
    });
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
      int64_t shares = threads / std::gcd(threads, allRows / rows);
      int64_t rounds = std::min<int64_t>(ceilDiv(bytes, MostTaskBytes * shares), 16);
      int64_t count = std::min({panels, rounds * shares, ceilDiv(bytes * tiles, LeastTaskBytes)});
      return picked(choices, count, "{0} KiB of weights are worth {1} on {2}", ceilDiv(bytes, 1024),
                    counted(count, "task"), counted(threads, "thread"));
    });
  }

  /// The bytes that a tile asks for with each unit of k.
  int64_t aheadStep() const { return ceilDiv(unitBytes, tiles); }

  /// Stores a row's integers as i16, and after them its step.
  void roundRow(Phase &phase, const Index &row, Value *to) {
    Code &code = phase.code;
    Emitter elements = phase.elements();
    mlir::Value input = op.getLhs().getDefiningOp<RoundRowsOp>().getInput();
    llvm::Type *i32 = code.getInt32Ty(), *words = code.vectorOf(i32);
    // The bits of sizes are in the order of the sizes, and those of NaNs come last.
    Value *largest = code.variable(words);
    code.CreateStore(llvm::Constant::getNullValue(words), largest);
    code.forVectors(depth, [&](const Index &k) {
      Value *bits = code.CreateBitCast(code.widen(elements.get(input, row * depth + k)), words);
      bits = code.CreateAnd(bits, Maths::like(bits, INT32_MAX));
      if (k.mask())
        bits = code.CreateSelect(k.mask(), bits, Maths::like(bits, 0));
      code.CreateStore(code.most(code.CreateLoad(words, largest), bits), largest);
    });
    Value *bits = code.CreateIntMaxReduce(code.CreateLoad(words, largest), /*IsSigned=*/true);
    Value *step = stepOfRow(code, code.CreateBitCast(bits, code.getFloatTy()));
    // An infinite step becomes NaN.
    step = code.CreateFAdd(step, code.CreateFSub(step, step));
    code.store(step, to, units);
    Value *inverse = code.widen(code.CreateFDiv(Maths::like(step, 1), step));
    code.forVectors(depth, [&](const Index &k) {
      // Beside this number, the last bits of a float are an integer's.
      Value *x = Maths(code).fma(code.widen(elements.get(input, row * depth + k)), inverse,
                                 Maths::like(inverse, 0x1.8p23));
      x = code.CreateTrunc(code.CreateBitCast(x, words), code.vectorOf(code.getInt16Ty()));
      code.store(k.varies() ? x : code.CreateExtractElement(x, 0UL), to, k);
    });
  }

  void copyRows(Phase &phase, const Index &firstRow, Span own, Value *to) {
    Code &code = phase.code;
    if (isInteger)
      code.forEach(rows, [&](const Index &row) {
        roundRow(phase, firstRow + row, code.advance(to, row * stride));
      });
    else
      Operand(phase, target, op.getLhs(), MatmulSide::Lhs, allRows, depth, 0, op.getReads())
          .copyLines(own, {code.number(0), code.number(depth)}, to, stride);
    if (depth % 2 != 0 && (isInteger || halves == 2))
      code.forEach(rows, [&](const Index &row) {
        int64_t perElement = isInteger ? 2 : 1;
        code.store(code.getIntN(32 / perElement, 0), to, row * (perElement * stride) + depth);
      });
  }

  Value *loadWeights(Code &code, Value *line, int64_t vector, int64_t half) const {
    if (isInteger) {
      auto *bytes = llvm::FixedVectorType::get(code.getInt8Ty(), 2 * code.lanes);
      Value *stored = code.CreateAlignedLoad(bytes, code.CreateConstGEP1_64(bytes, line, vector),
                                             llvm::Align(1));
      return code.CreateSExt(stored, bytes->getWithNewBitWidth(16));
    }
    Index at = code.lane(code.lanes) + vector * code.lanes;
    if (unitBytes == width)
      return code.CreateSIToFP(code.load(code.getInt8Ty(), line, at),
                               code.vectorOf(code.getFloatTy()));
    Value *stored = code.load(code.getFloatTy(), line, at);
    return halves == 1 ? stored : halfOfPairs(code, stored, half == 1);
  }

  Value *multiplyAdd(Code &code, Value *sum, Value *factor, Value *weight) const {
    if (isInteger)
      return dotIntegers(code, target, sum, code.CreateBitCast(factor, weight->getType()), weight);
    return isPairs && halves == 1 ? dotPairs(code, target, sum, factor, weight)
                                  : Maths(code).fma(factor, weight, sum);
  }

  void fetchAhead(Code &code, Value *ahead, Value *unit, int64_t count) const {
    Value *wanted = code.CreatePtrAdd(ahead, code.times(unit, aheadStep()));
    // A whole panel does not fit L1.
    Value *locality = code.getInt32(tiles == 1 ? 3 : 2);
    // The processor itself foresees several streams better.
    for (int64_t byte = 0; streams == 1 && byte < count * aheadStep(); byte += LineBytes)
      code.CreateIntrinsic(llvm::Intrinsic::prefetch, {code.getPtrTy()},
                           {code.CreatePtrAdd(wanted, code.number(byte)), code.getInt32(0),
                            locality, code.getInt32(1)});
  }

  /// Adds the products of `count` units, from the one at `a` and `b` on.
  Code::Values multiplyUnits(Code &code, Value *a, const Code::Values &b, int64_t count,
                             Code::Values sums) const {
    for (int64_t step = 0; step < count * halves; ++step) {
      Code::Values weights;
      for (Value *panel : b)
        for (int64_t v = 0; v < target.tileVectors; ++v)
          weights.push_back(
              loadWeights(code, code.CreatePtrAdd(panel, code.number(step / halves * unitBytes)), v,
                          step % halves));
      Value **sum = sums.begin();
      for (int64_t row = 0; sum != sums.end(); ++row) {
        Value *factor = code.widen(code.load(code.getFloatTy(), a, row * stride + step));
        for (Value *weight : weights) {
          *sum = multiplyAdd(code, *sum, factor, weight);
          ++sum;
        }
      }
    }
    return sums;
  }

  void multiplyTile(Code &code, int64_t count, Value *a, const Code::Values &b, Value *ahead,
                    Value *c) const {
    int64_t vectors = streams * target.tileVectors;
    // In an unrolled loop, LLVM takes VNNI's instructions apart.
    int64_t steps =
        isInteger && target.has("avxvnni") ? 1 : std::max<int64_t>(target.tileSteps / halves, 1);
    llvm::Type *floats = code.vectorOf(code.getFloatTy());
    Code::Values zeros(count * vectors, llvm::Constant::getNullValue(
                                            isInteger ? code.vectorOf(code.getInt32Ty()) : floats));
    auto addUnits = [&](Value *unit, int64_t some, const Code::Values &sums) {
      fetchAhead(code, ahead, unit, some);
      Value *offset = code.times(unit, unitBytes);
      Code::Values lines;
      for (Value *panel : b)
        lines.push_back(code.CreatePtrAdd(panel, offset));
      return multiplyUnits(code, code.advance(a, code.times(unit, halves)), lines, some, sums);
    };
    int64_t whole = units - units % steps;
    forSpans(code, {code.number(0), code.number(units)}, isInteger ? IntegerUnits : units, units,
             [&](Span along) {
               Value *middle = code.least(along.end, code.number(whole));
               Code::Values sums = code.loop(along.begin, middle, steps, zeros,
                                             [&](Value *unit, const Code::Values &old) {
                                               return addUnits(unit, steps, old);
                                             });
               if (whole < units)
                 sums = code.loop(
                     middle, along.end, 1, sums,
                     [&](Value *unit, const Code::Values &old) { return addUnits(unit, 1, old); });
               for (int64_t i = 0; isInteger && i < std::ssize(sums); ++i) {
                 Value *step = code.load(code.getFloatTy(), a, i / vectors * stride + units);
                 sums[i] = code.CreateFMul(code.CreateSIToFP(sums[i], floats), code.widen(step));
               }
               storeSums(code, sums, vectors, c, code.number(streams * width),
                         code.CreateIsNotNull(along.begin));
             });
  }

  const Target &target;
  MatmulOp op;
  mlir::Value packed;
  int64_t depth, columns, allRows, width, panels;
  /// A unit is one row of a panel: one value of k, or a pair of them.
  int64_t units, unitBytes;
  /// The rows of a task, and the tasks that share them.
  int64_t rows = 0, tasks = 0;
  int64_t tiles = 0, tileRows = 0;
  /// Runs of panels that a task reads side by side.
  int64_t streams = 0;
  /// Whether the weights are pairs of int8, or of bf16.
  bool isInteger, isPairs;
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
  if (packed.getDefiningOp())
    return false;
  if (auto bytes = llvm::dyn_cast<UnpackBytesOp>(unpack))
    return bytes.getWidth() == target.panelWidth() && op.getReads() == Precision::F32 &&
           (!bytes.getPairs() || op.getLhs().getDefiningOp<RoundRowsOp>());
  return shapeOf(packed)[2] == target.panelWidth() &&
         (typeOf(packed).getElementType().isBF16() ? op.getReads() == Precision::BF16
                                                   : !readsPairs(target, op.getReads()));
}

Generator scheduleStreamedMatmul(const Site &site, MatmulOp op, Choices &choices) {
  return StreamedMatmul(site, op, choices);
}

} // namespace nc::cpu
