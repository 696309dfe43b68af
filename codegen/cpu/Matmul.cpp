// The matmul schedule. A task owns a block of the result and walks k in chunks. A chunk of rhs lies
// in the core's cache as panels; bands of lhs stream past it, and each tile of the result goes
// through the fused epilogue while it is still in the first cache. Whatever comes next is
// prefetched between tiles.
#include "codegen/cpu/Matmul.h"

#include "dialect/analysis/Kernels.h"

using llvm::Value;

namespace nc::cpu {
namespace {

/// Rows of a transposed lhs that are copied at once; a multiple of every tile and vector.
constexpr int64_t TransposedBand = 48;
/// A single chunk may be so many units deeper, since it saves keeping the sums.
constexpr int64_t ChunkSlack = 128;
/// The largest stride along k at which an operand is read where it lies.
constexpr int64_t WidestInPlace = 512;

/// The sizes of a matmul, and how it is cut into tasks.
struct Blocking {
  Blocking(KernelBuilder &builder, MatmulOp op)
      : builder(builder), target(builder.target), op(op), batches(batchesOf(op)),
        depth(shapeOf(op.getLhs()).back()), columns(shapeOf(op).back()), rows(rowsPerBatch(op)),
        width(target.panelWidth()), perUnit(readsPairs(target, op.getReads()) ? 2 : 1) {
    auto unpack = op.getRhs().getDefiningOp<UnpackOp>();
    if (unpack && llvm::isa<mlir::BlockArgument>(unpack.getInput()) &&
        shapeOf(unpack.getInput()).take_back(2) == llvm::ArrayRef{width, perUnit})
      packed = unpack.getInput();
    chooseBlocks();
  }

  int64_t rowBlocks() const { return ceilDiv(rows, blockRows); }
  int64_t columnBlocks() const { return ceilDiv(columns, blockColumns); }
  int64_t tasks() const { return batches * rowBlocks() * columnBlocks(); }

  /// Picks the blocks that finish soonest, counting multiplies, copies and idle threads.
  void chooseBlocks() {
    int64_t chunks = depth <= (target.chunkDepth + ChunkSlack) * perUnit
                         ? 1
                         : ceilDiv(depth, target.chunkDepth * perUnit);
    chunk = chunks == 1 ? depth : roundUp(ceilDiv(depth, chunks), 2 * target.lanes);
    int64_t panels = ceilDiv(columns, width);
    int64_t mostPanels =
        std::clamp<int64_t>(target.blockBytes * perUnit / (4 * chunk * width), 1, 32);
    int64_t mostRows = TransposedBand * (target.cacheBytes >> 15);
    int64_t bands = ceilDiv(rows, TransposedBand);
    double best = INFINITY;
    for (int64_t count = std::min(panels, mostPanels); count > 0; --count) {
      int64_t columnBlocks = ceilDiv(panels, count);
      int64_t fewest = ceilDiv(rows, mostRows);
      for (int64_t split = fewest; split <= std::min(bands, fewest + 2 * builder.threads);
           ++split) {
        int64_t height = split == 1 ? rows : ceilDiv(bands, split) * TransposedBand;
        int64_t tasks = batches * columnBlocks * ceilDiv(rows, height);
        // Cycles for each k, roughly.
        auto m = static_cast<double>(height);
        auto n = static_cast<double>(count * width);
        double task =
            m * n / static_cast<double>(2 * target.lanes) + (packed ? 0.3 : 1) * n + 0.5 * m;
        double total = task * static_cast<double>(ceilDiv(tasks, builder.threads));
        if (total < best) {
          best = total;
          blockRows = height;
          blockColumns = count * width;
        }
      }
    }
  }

  KernelBuilder &builder;
  const Target &target;
  MatmulOp op;
  int64_t batches, depth, columns, rows, width, perUnit;
  /// The argument that holds rhs as panels, if there is one.
  mlir::Value packed;
  int64_t chunk = 0, blockRows = 0, blockColumns = 0;
};

/// The arguments that the epilogue reads element for element, and the results.
Code::Values epilogueBuffers(Phase &phase, MatmulOp op) {
  Code::Values buffers;
  for (auto [result, output] : llvm::zip(phase.results, phase.outputs))
    if (bytesOf(result) == bytesOf(op))
      buffers.push_back(output);
  if (bytesOf(phase.results[0]) == bytesOf(op))
    buffers.append(phase.buffersOf(phase.results));
  return buffers;
}

/// Builds the task that computes one block.
class Block : Blocking {
public:
  Block(const Blocking &blocking, Phase &phase)
      : Blocking(blocking), phase(phase), code(phase.code),
        batch(code.divide(phase.task, rowBlocks() * columnBlocks()).first),
        lhs(phase, target, op.getLhs(), MatmulSide::Lhs, rows, depth, batch, op.getReads()),
        rhs(phase, target, op.getRhs(), MatmulSide::Rhs, columns, depth, batch, op.getReads()) {
    auto [upper, columnBlock] = code.divide(phase.task, columnBlocks());
    rowSpan = spanFrom(code, code.valueOf(code.divide(upper, rowBlocks()).second * blockRows),
                       blockRows, code.number(rows));
    columnSpan = spanFrom(code, code.valueOf(columnBlock * blockColumns), blockColumns,
                          code.number(columns));
    chooseLayout();
  }

  void build() {
    forSpans(code, {code.number(0), code.number(depth)}, chunk, depth, [&](Span along) {
      Value *b = prepareRhs(along);
      forSpans(code, rowSpan, band, blockRows, [&](Span lines) { multiplyBand(lines, along, b); });
    });
  }

private:
  Value *lengthOf(Span range, int64_t unit = 1) {
    return code.CreateUDiv(code.plus(code.CreateSub(range.end, range.begin), unit - 1),
                           code.number(unit));
  }

  /// An operand is read where it lies unless its lines would evict each other.
  void chooseLayout() {
    int64_t units = ceilDiv(chunk, perUnit);
    // A narrow tile would wait for lines that lie apart, so the first to read them keeps a copy.
    bool keeps = width <= LineElements;
    lhsInPlace =
        lhs.isReadable() && (lhs.runsAlongDepth() ? lhs.inMemory()->lineStride % 1024 != 0
                                                  : lhs.inMemory()->depthStride <= WidestInPlace);
    rhsInPlace = rhs.isReadable() && rhs.inMemory()->lineStride == 1 &&
                 rhs.inMemory()->depthStride <= WidestInPlace && columns % target.lanes == 0;
    band = lhs.runsAlongDepth() ? target.tileRows : TransposedBand;
    // A result that is only stored needs no epilogue.
    direct = phase.results.size() == 1 && stripReshapes(phase.results[0]) == op.getResult() &&
             columns % target.lanes == 0;
    layout = {.tileRows = target.tileRows,
              .tileVectors = target.tileVectors,
              .aRow = lhs.runsAlongDepth() ? paddedStride(units) : 1,
              .aDepth = lhs.runsAlongDepth() ? 1 : band,
              .bDepth = rhsInPlace ? rhs.inMemory()->depthStride : width,
              .bPanel = rhsInPlace ? width : (packed ? shapeOf(packed)[1] : units) * width,
              .cRow = direct ? columns : width,
              .pairs = perUnit == 2};
    if (lhsInPlace) {
      layout.aRow = lhs.inMemory()->lineStride;
      layout.aDepth = lhs.inMemory()->depthStride;
    } else {
      lhsCopy = phase.scratch(band * paddedStride(units));
    }
    if (!packed && !rhsInPlace)
      rhsCopy = phase.scratch(units * blockColumns);
    if (keeps && !lhs.runsAlongDepth() && layout.aRow == 1 && blockColumns > 2 * width)
      lhsKept = phase.scratch(units * target.tileRows);
    if (keeps && rhsInPlace && layout.bDepth > width && blockRows > 2 * target.tileRows)
      rhsKept = phase.scratch(units * blockColumns);
    if (!direct)
      sums = phase.scratch(chunk < depth ? roundUp(blockRows, target.tileRows) * blockColumns
                                         : target.tileRows * width);
  }

  Value *prepareRhs(Span along) {
    if (rhsCopy) {
      rhs.copyPanels(columnSpan, along, chunk, rhsCopy, width, layout.bPanel);
      return rhsCopy;
    }
    Value *base = packed ? phase.arguments[packed].base : rhs.inMemory()->base;
    return code.advance(base, code.CreateAdd(code.times(columnSpan.begin, layout.bPanel / width),
                                             code.times(along.begin, layout.bDepth / perUnit)));
  }

  Value *prepareLhs(Span lines, Span along) {
    if (lhsInPlace)
      return code.advance(lhs.inMemory()->base,
                          code.CreateAdd(code.times(lines.begin, layout.aRow),
                                         code.times(along.begin, layout.aDepth)));
    if (lhs.runsAlongDepth())
      lhs.copyLines(lines, along, lhsCopy, layout.aRow);
    else
      lhs.copyPanels(lines, along, chunk, lhsCopy, band, band);
    return lhsCopy;
  }

  /// What the next band reads of lhs.
  std::optional<Lines> nextOfLhs(Span lines, Span along) {
    Value *wraps = code.CreateICmpEQ(lines.end, rowSpan.end);
    Value *k = chunk < depth ? code.CreateSelect(wraps, along.end, along.begin) : along.begin;
    return lhs.linesAt(code.CreateSelect(wraps, rowSpan.begin, lines.end), band, k, chunk);
  }

  /// What the next chunk reads of rhs, or else the task that this thread is likely to get next.
  std::optional<Lines> nextOfRhs(Span along) {
    if (chunk < depth)
      return rhs.linesAt(columnSpan.begin, blockColumns, along.end, chunk);
    if (columnBlocks() <= builder.threads)
      return std::nullopt;
    Value *column = code.CreateURem(code.plus(columnSpan.begin, builder.threads * blockColumns),
                                    code.number(columnBlocks() * blockColumns));
    return rhs.linesAt(column, blockColumns, along.begin, chunk);
  }

  void multiplyBand(Span bandLines, Span along, Value *b) {
    Value *a = prepareLhs(bandLines, along);
    std::optional<Lines> nextLhs = nextOfLhs(bandLines, along);
    std::optional<Lines> nextRhs = nextOfRhs(along);
    int64_t panels = blockColumns / width;
    forSpans(code, bandLines, target.tileRows, band, [&](Span lines) {
      forSpans(code, columnSpan, width, blockColumns, [&](Span across) {
        Value *panel = lengthOf({columnSpan.begin, across.begin}, width);
        auto tileFrom = [&](Value *row) {
          return code.CreateAdd(code.times(lengthOf({row, lines.begin}, target.tileRows), panels),
                                panel);
        };
        if (nextLhs)
          prefetch(code, target, *nextLhs, tileFrom(bandLines.begin),
                   band / target.tileRows * panels);
        if (nextRhs)
          prefetch(code, target, *nextRhs, tileFrom(rowSpan.begin),
                   ceilDiv(blockRows, target.tileRows) * panels);
        multiplyTile(
            lines, across, along,
            code.advance(a, code.times(code.CreateSub(lines.begin, bandLines.begin), layout.aRow)),
            b, panel, tileFrom(rowSpan.begin));
      });
    });
  }

  void multiplyTile(Span lines, Span across, Span along, Value *a, Value *b, Value *panel,
                    Value *tile) {
    Value *corner = code.CreateAdd(code.valueOf(batch * (rows * columns)),
                                   code.CreateAdd(code.times(lines.begin, columns), across.begin));
    Value *c = direct ? code.advance(phase.outputs[0], corner) : sums;
    Value *isLast = code.CreateICmpEQ(along.end, code.number(depth));
    if (!direct && chunk < depth) {
      c = code.advance(sums, code.times(tile, target.tileRows * width));
      prefetch(code, target, {c, target.tileRows, width, width});
    }
    code.when(direct ? code.getTrue() : isLast, [&] {
      for (Value *buffer : epilogueBuffers(phase, op))
        prefetch(code, target, {code.advance(buffer, corner), target.tileRows, width, columns});
    });
    multiplyKeeping(code.CreateICmpEQ(lines.begin, rowSpan.begin), panel,
                    {.a = a,
                     .b = code.advance(b, code.times(panel, layout.bPanel)),
                     .c = c,
                     .rows = {lengthOf(lines), rows % target.tileRows},
                     .vectors = {lengthOf(across, target.lanes),
                                 ceilDiv(columns, target.lanes) % target.tileVectors},
                     .depth = lengthOf(along, perUnit),
                     .accumulate = code.CreateIsNotNull(along.begin)});
    if (!direct)
      code.when(isLast, [&] { finishProduct(phase, op, batch, lines, across, c, width); });
  }

  /// The first tile of a row or a panel reads its operand where it lies, and the rest what it kept.
  void multiplyKeeping(Value *isFirstRow, Value *panel, const Product &product) {
    auto split = [&](Value *kept, Value *isFirst, llvm::function_ref<void(bool)> body) {
      code.choose(kept ? isFirst : code.getTrue(), [&] { body(true); }, [&] { body(false); });
    };
    split(rhsKept, isFirstRow, [&](bool firstRow) {
      split(lhsKept, code.CreateIsNull(panel), [&](bool firstPanel) {
        ProductLayout ownLayout = layout;
        Product own = product;
        if (lhsKept)
          (firstPanel ? own.keepA : own.a) = lhsKept;
        if (rhsKept)
          (firstRow ? own.keepB : own.b) = code.advance(rhsKept, code.times(panel, chunk * width));
        ownLayout.aDepth = firstPanel ? layout.aDepth : target.tileRows;
        ownLayout.bDepth = firstRow ? layout.bDepth : width;
        multiply(code, target, ownLayout, own);
      });
    });
  }

  Phase &phase;
  Code &code;
  Index batch;
  Operand lhs, rhs;
  Span rowSpan, columnSpan;
  ProductLayout layout;
  bool lhsInPlace = false, rhsInPlace = false, direct = false;
  /// Rows of lhs that are copied at once.
  int64_t band = 0;
  Value *lhsCopy = nullptr, *rhsCopy = nullptr, *sums = nullptr;
  Value *lhsKept = nullptr, *rhsKept = nullptr;
};

} // namespace

void finishProduct(Phase &phase, MatmulOp op, const Index &batch, Span lines, Span across,
                   Value *sums, int64_t stride) {
  Code &code = phase.code;
  int64_t columns = shapeOf(op).back();
  int64_t rows = rowsPerBatch(op);
  Value *corner = code.CreateAdd(code.times(lines.begin, stride), across.begin);
  Index row;
  auto place = [&](const Index &index) {
    return row * stride + code.divide(index, columns).second;
  };
  Emitter elements = phase.elements({{op, {code.advance(sums, code.CreateNeg(corner)), place}}});
  auto all = llvm::to_vector(llvm::seq<unsigned>(phase.results.size()));
  code.forRange(lines.begin, lines.end, rows, [&](const Index &current) {
    row = current;
    code.forVectors(across.begin, across.end, columns, [&](const Index &column) {
      phase.storeResults(elements, all, (batch * rows + row) * columns + column);
    });
  });
}

void buildMatmul(KernelBuilder &builder, MatmulOp op) {
  if (op.getSparse() && !readsPairs(builder.target, op.getReads()))
    return buildSparseMatmul(builder, op);
  if (isGram(op) && buildGram(builder, op))
    return;
  Blocking blocking(builder, op);
  builder.phase(blocking.tasks(), [&](Phase &phase) { Block(blocking, phase).build(); });
}

} // namespace nc::cpu
