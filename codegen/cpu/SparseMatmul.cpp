// The schedule of a matmul that skips the zeros of one operand.
//
// A task walks k in chunks of 64, so that one word can mark which elements of a sparse line are not
// zero. A panel of the dense operand stays in L1, and each line adds up only the rows
// of it that its marks name. If rhs is the sparse one, the task computes the transposed product.
#include "codegen/cpu/Matmul.h"
#include "dialect/analysis/Kernels.h"

using llvm::Value;

namespace nc::cpu {
namespace {

constexpr int64_t Chunk = 64;
/// Sparse lines that are copied and marked at once; a multiple of every vector.
constexpr int64_t Band = 16;

/// The sizes of the product, in lines of the sparse operand and columns of the dense one.
struct SparseSchedule {
  SparseSchedule(const Site &site, MatmulOp op, Choices &choices)
      : target(site.target), op(op), flipped(op.getSparse() == MatmulSide::Rhs),
        batches(batchesOf(op)), depth(shapeOf(op.getLhs()).back()), columns(shapeOf(op).back()),
        lines(rowsPerBatch(op)) {
    if (flipped)
      std::swap(lines, columns);
    decidePanels(choices);
    decideBlocks(site, choices);
  }

  int64_t lineBlocks() const { return ceilDiv(lines, blockLines); }
  int64_t columnBlocks() const { return ceilDiv(columns, blockColumns); }
  int64_t tasks() const { return batches * lineBlocks() * columnBlocks(); }

  void decidePanels(Choices &choices) {
    int64_t vectors = ceilDiv(columns, target.lanes);
    // One register holds the element of the sparse operand.
    int64_t most = std::min(vectors, target.registers - 1) * target.lanes;
    width = choices.number("tile_columns", Domain::multiples(target.lanes, most), [&] {
      int64_t panels = ceilDiv(vectors, target.sparseVectors);
      return picked(choices, ceilDiv(vectors, panels) * target.lanes,
                    "{0} columns make {1} of at most {2}, to stay in L1", columns,
                    counted(panels, "panel"), target.sparseVectors * target.lanes);
    });
    panelVectors = width / target.lanes;
  }

  void decideBlocks(const Site &site, Choices &choices) {
    // The sums and the lines.
    auto fits = [&](int64_t m, int64_t n) {
      return 4 * m * (n + Chunk) <= target.cacheBytes * 3 / 4;
    };
    auto candidates = [&] {
      std::vector<BlockSize> blocks;
      for (int64_t m = Band; m < lines + Band && fits(m, width); m += Band)
        for (int64_t n = width; n < columns + width && fits(m, n); n += width)
          blocks.push_back({m, n});
      return blocks;
    };
    // The products at half density, and both copies.
    auto cost = [&](BlockSize block) -> double {
      auto [m, n] = block;
      return fits(m, n) ? static_cast<double>(m * std::min(n, columns) + 16 * m + 12 * n)
                        : INFINITY;
    };
    BlockSize block =
        BlockSearch{batches, {lines, columns}, {Band, width}, candidates, cost}.decide(site,
                                                                                       choices);
    blockLines = block.rows;
    blockColumns = block.columns;
  }

  const Target &target;
  MatmulOp op;
  bool flipped;
  int64_t batches, depth, columns, lines;
  int64_t panelVectors = 0, width = 0, blockLines = 0, blockColumns = 0;
};

Value *isNotZero(Code &code, Value *from, const Index &index) {
  Value *x = code.load(code.getFloatTy(), from, index);
  return code.CreateFCmpUNE(x, Maths::like(x, 0));
}

/// marks(band, marks), for a band that lies as [line, k]. The low halves of its marks come first.
void defineMarksAlong(Code &code) {
  code.forEach(Band, [&](const Index &line) {
    for (int64_t half = 0; half < 2; ++half) {
      Value *bits = code.getInt32(0);
      for (int64_t k = 0; k < 32; k += code.lanes) {
        Index at = line * Chunk + code.lane(code.lanes) + (32 * half + k);
        Value *some =
            code.CreateBitCast(isNotZero(code, code.argument(0), at), code.getIntNTy(code.lanes));
        bits = code.CreateOr(code.CreateShl(code.CreateZExt(some, code.getInt32Ty()), k), bits);
      }
      code.store(bits, code.argument(1), line + half * Band);
    }
  });
}

/// The same for a band that lies as [k, line].
void defineMarksAcross(Code &code) {
  constexpr int64_t Steps = 4;
  llvm::Type *words = code.vectorOf(code.getInt32Ty());
  code.forEach(2, [&](const Index &half) {
    Code::Values none(Band / code.lanes, llvm::Constant::getNullValue(words));
    auto step = [&](Value *done, Code::Values bits) {
      // From the last k to the first, each of which shifts the later ones up.
      Value *k = code.CreateSub(code.valueOf(half * 32 + 31), done);
      Value *row = code.advance(code.argument(0), code.times(k, Band));
      for (int64_t copy = 0; copy < Steps; ++copy)
        for (auto [vector, word] : llvm::enumerate(bits)) {
          Index at =
              code.lane(code.lanes) + (static_cast<int64_t>(vector) * code.lanes - copy * Band);
          word = code.CreateSub(code.CreateShl(word, 1),
                                code.CreateSExt(isNotZero(code, row, at), words));
        }
      return bits;
    };
    Index at = half * Band + code.lane(code.lanes);
    for (Value *word : code.loop(code.number(0), code.number(32), Steps, none, step)) {
      code.store(word, code.argument(1), at);
      at = at + code.lanes;
    }
  });
}

/// How the function that multiplies a band finds its operands.
struct BandLayout {
  int64_t vectors;
  int64_t lineStride;
  int64_t depthStride;
  int64_t width;
};

/// sparse(band, marks, lines, valid, forced, panel, sums, sumsRow, accumulate)
void defineBandProduct(Code &code, const BandLayout &layout) {
  llvm::Type *f32 = code.getFloatTy();
  Index lane = code.lane(code.lanes);
  code.forRange(code.number(0), code.argument(2), Band, [&](const Index &line) {
    auto half = [&](int64_t which) {
      Value *bits = code.load(code.getInt32Ty(), code.argument(1), line + which * Band);
      return code.CreateShl(code.CreateZExt(bits, code.getInt64Ty()), 32 * which);
    };
    Value *low = half(0);
    Value *marks = code.CreateOr(code.CreateOr(low, half(1)), code.argument(4));
    Value *factors = code.advance(code.argument(0), line * layout.lineStride);
    Code::Values zeros(layout.vectors, llvm::Constant::getNullValue(code.vectorOf(f32)));
    Code::Values sums = code.forBits(
        code.CreateAnd(marks, code.argument(3)), zeros, [&](Value *k, Code::Values old) {
          Value *factor =
              code.load(f32, code.advance(factors, code.times(k, layout.depthStride)), 0);
          factor = code.widen(factor);
          Value *row = code.advance(code.argument(5), code.times(k, layout.width));
          for (int64_t v = 0; v < layout.vectors; ++v)
            old[v] = Maths(code).fma(factor, code.load(f32, row, lane + v * code.lanes), old[v]);
          return old;
        });
    Value *to =
        code.advance(code.argument(6), code.CreateMul(code.valueOf(line), code.argument(7)));
    storeSums(code, sums, layout.vectors, to, code.argument(7), code.argument(8));
  });
}

/// Builds the task that computes one block.
class Block : SparseSchedule {
public:
  Block(const SparseSchedule &schedule, Phase &phase)
      : SparseSchedule(schedule), phase(phase), code(phase.code),
        batch(code.divide(phase.task, lineBlocks() * columnBlocks()).first),
        sparse(operand(!flipped, lines)), dense(operand(flipped, columns)),
        sumsRow(paddedStride(blockColumns)), panel(phase.scratch(Chunk * width)),
        bands(phase.scratch(blockLines * Chunk)), marks(phase.scratch(2 * blockLines)),
        sums(phase.scratch(blockLines * sumsRow)) {
    auto [upper, columnBlock] = code.divide(phase.task, columnBlocks());
    lineSpan = spanFrom(code, code.valueOf(code.divide(upper, lineBlocks()).second * blockLines),
                        blockLines, code.number(lines));
    columnSpan = spanFrom(code, code.valueOf(columnBlock * blockColumns), blockColumns,
                          code.number(columns));
  }

  void build() {
    forSpans(code, {code.number(0), code.number(depth)}, Chunk, depth, [&](Span along) {
      forSpans(code, lineSpan, Band, blockLines, [&](Span band) { copyBand(band, along); });
      forSpans(code, columnSpan, width, blockColumns, [&](Span across) {
        dense.copyPanels(across, along, Chunk, panel, width, width);
        Value *vectors = code.CreateUDiv(code.plus(lengthOf(across), target.lanes - 1),
                                         code.number(target.lanes));
        forTiles(code, {vectors, ceilDiv(columns, target.lanes) % panelVectors}, panelVectors,
                 [&](Value *, int64_t count) { multiplyPanel(across, along, count); });
      });
    });
    if (flipped)
      finishTransposed();
    else
      finishProduct(phase, op, batch, lineSpan, columnSpan, sums, sumsRow);
  }

private:
  Operand operand(bool isLhs, int64_t count) {
    MatmulSide side = isLhs ? MatmulSide::Lhs : MatmulSide::Rhs;
    return {phase, target, op.getOperand(isLhs ? 0 : 1), side, count, depth, batch, op.getReads()};
  }
  Value *lengthOf(Span range) { return code.CreateSub(range.end, range.begin); }
  /// Where a band starts in memory that has `perLine` elements for each line of the block.
  Value *placeOf(Span band, Value *base, int64_t perLine) {
    return code.advance(base, code.times(code.CreateSub(band.begin, lineSpan.begin), perLine));
  }

  void copyBand(Span band, Span along) {
    Value *copy = placeOf(band, bands, Chunk);
    bool inLines = sparse.runsAlongDepth();
    if (inLines)
      sparse.copyLines(band, along, copy, Chunk);
    else
      sparse.copyPanels(band, along, Chunk, copy, Band, Band);
    callShared(code, target, inLines ? "marks.along" : "marks.across",
               {copy, placeOf(band, marks, 2)}, inLines ? defineMarksAlong : defineMarksAcross);
  }

  /// Zero times an infinity or a NaN is NaN, so nothing may be skipped of a panel that has one.
  Value *hasNonFinite(Span along, int64_t vectors) {
    llvm::Type *words = code.vectorOf(code.getInt32Ty());
    auto step = [&](Value *k, const Code::Values &before) -> Code::Values {
      Value *row = code.advance(panel, code.times(k, width));
      Value *bits = nullptr;
      for (int64_t v = 0; v < vectors; ++v) {
        Value *x = code.load(code.getFloatTy(), row, code.lane(code.lanes) + v * code.lanes);
        Value *own = code.CreateBitCast(code.CreateFSub(x, x), words);
        bits = bits ? code.CreateOr(bits, own) : own;
      }
      return {code.CreateOr(before[0], bits)};
    };
    Value *seen = code.loop(code.number(0), lengthOf(along), 1,
                            {llvm::Constant::getNullValue(words)}, step)[0];
    return code.CreateIsNotNull(code.CreateOrReduce(seen));
  }

  void multiplyPanel(Span across, Span along, int64_t vectors) {
    bool inLines = sparse.runsAlongDepth();
    BandLayout layout{vectors, inLines ? Chunk : 1, inLines ? 1 : Band, width};
    std::string name = llvm::formatv("sparse.{0}.a{1}_{2}.b{3}", vectors * code.lanes,
                                     layout.lineStride, layout.depthStride, width);
    Value *valid =
        code.CreateLShr(code.number(-1), code.CreateSub(code.number(Chunk), lengthOf(along)));
    Value *forced = code.CreateSExt(hasNonFinite(along, vectors), code.getInt64Ty());
    Value *corner = code.advance(sums, code.CreateSub(across.begin, columnSpan.begin));
    std::optional<Lines> nextBands = sparse.linesAt(lineSpan.begin, blockLines, along.end, Chunk);
    int64_t count = blockLines / Band;
    Value *panelsBefore =
        code.CreateUDiv(lengthOf({columnSpan.begin, across.begin}), code.number(width));
    forSpans(code, lineSpan, Band, blockLines, [&](Span band) {
      Value *number = code.CreateUDiv(lengthOf({lineSpan.begin, band.begin}), code.number(Band));
      Value *part = code.CreateAdd(code.times(panelsBefore, count), number);
      if (nextBands)
        code.when(code.CreateICmpNE(along.end, code.number(depth)),
                  [&] { prefetch(code, target, *nextBands, part, blockColumns / width * count); });
      callShared(code, target, name,
                 {placeOf(band, bands, Chunk), placeOf(band, marks, 2), lengthOf(band), valid,
                  forced, panel, placeOf(band, corner, sumsRow), code.number(sumsRow),
                  code.CreateIsNotNull(along.begin)},
                 [&](Code &body) { defineBandProduct(body, layout); });
    });
  }

  void finishTransposed() {
    int64_t lanes = target.lanes;
    int64_t stride = paddedStride(blockLines);
    Value *strip = phase.scratch(lanes * stride);
    forSpans(code, columnSpan, lanes, blockColumns, [&](Span rows) {
      Value *from = code.advance(sums, code.CreateSub(rows.begin, columnSpan.begin));
      forSpans(code, lineSpan, lanes, blockLines, [&](Span square) {
        transposeSquare(code, target, placeOf(square, from, sumsRow), sumsRow,
                        placeOf(square, strip, 1), stride, lanes);
      });
      finishProduct(phase, op, batch, rows, lineSpan, strip, stride);
    });
  }

  Phase &phase;
  Code &code;
  Index batch;
  Operand sparse, dense;
  int64_t sumsRow;
  Value *panel, *bands, *marks, *sums;
  Span lineSpan, columnSpan;
};

} // namespace

Generator scheduleSparseMatmul(const Site &site, MatmulOp op, Choices &choices) {
  return [schedule = SparseSchedule(site, op, choices)](KernelBuilder &builder) {
    builder.phase(schedule.tasks(), [&](Phase &phase) { Block(schedule, phase).build(); });
  };
}

} // namespace nc::cpu
