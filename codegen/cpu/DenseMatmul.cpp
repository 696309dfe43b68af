// The dense matmul. A task owns a block of the result and walks k in chunks. A chunk of rhs lies
// in the core's cache as panels; bands of lhs stream past it, and each tile of the result goes
// through the fused epilogue while it is still in L1. Whatever comes next is
// prefetched between tiles.
#include "codegen/cpu/DenseSchedule.h"

#include "dialect/analysis/Kernels.h"

#include <numeric>

using llvm::Value;

namespace nc::cpu {
namespace {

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
class Block : DenseSchedule {
public:
  Block(const DenseSchedule &schedule, Phase &phase)
      : DenseSchedule(schedule), phase(phase), code(phase.code),
        batch(code.divide(phase.task, rowBlocks() * columnBlocks()).first),
        lhs(phase, target, op.getLhs(), MatmulSide::Lhs, rows, depth, batch, op.getReads()),
        rhs(phase, target, op.getRhs(), MatmulSide::Rhs, columns, depth, batch, op.getReads()) {
    auto [upper, columnBlock] = code.divide(phase.task, columnBlocks());
    rowSpan = spanFrom(code, code.valueOf(code.divide(upper, rowBlocks()).second * blockRows),
                       blockRows, code.number(rows));
    columnSpan = spanFrom(code, code.valueOf(columnBlock * blockColumns), blockColumns,
                          code.number(columns));
    layOut();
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

  void layOut() {
    int64_t units = ceilDiv(chunk, perUnit);
    band = lhs.runsAlongDepth() ? tileRows : TransposedBand;
    // A result that is only stored needs no epilogue.
    direct = phase.results.size() == 1 && stripReshapes(phase.results[0]) == op.getResult() &&
             columns % target.lanes == 0;
    layout = {.tileRows = tileRows,
              .tileVectors = tileVectors,
              .aRow = lhs.runsAlongDepth() ? paddedStride(units) : 1,
              .aDepth = lhs.runsAlongDepth() ? 1 : band,
              .bDepth = rhsInPlace ? rhs.inMemory()->depthStride : width,
              .bPanel = rhsInPlace ? width : (packed ? shapeOf(packed)[1] : units) * width,
              .cRow = direct ? columns : width,
              .pairs = perUnit == 2,
              .depthMultiple = std::gcd(units, ceilDiv(depth, perUnit))};
    if (lhsInPlace) {
      layout.aRow = lhs.inMemory()->lineStride;
      layout.aDepth = lhs.inMemory()->depthStride;
    } else {
      lhsCopy = phase.scratch(band * paddedStride(units));
    }
    if (!packed && !rhsInPlace)
      rhsCopy = phase.scratch(units * blockColumns);
    if (keepsLhs)
      lhsKept = phase.scratch(units * tileRows);
    if (keepsRhs)
      rhsKept = phase.scratch(units * blockColumns);
    if (!direct)
      sums = phase.scratch(chunk < depth ? roundUp(blockRows, tileRows) * blockColumns
                                         : tileRows * width);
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
      return lhs.addressOf(lines.begin, along.begin);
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
    if (columnBlocks() <= threads)
      return std::nullopt;
    Value *column = code.CreateURem(code.plus(columnSpan.begin, threads * blockColumns),
                                    code.number(columnBlocks() * blockColumns));
    return rhs.linesAt(column, blockColumns, along.begin, chunk);
  }

  void multiplyBand(Span bandLines, Span along, Value *b) {
    Value *a = prepareLhs(bandLines, along);
    std::optional<Lines> nextLhs = prefetches ? nextOfLhs(bandLines, along) : std::nullopt;
    std::optional<Lines> nextRhs = prefetches ? nextOfRhs(along) : std::nullopt;
    int64_t panels = blockColumns / width;
    forSpans(code, bandLines, tileRows, band, [&](Span lines) {
      forSpans(code, columnSpan, width, blockColumns, [&](Span across) {
        Value *panel = lengthOf({columnSpan.begin, across.begin}, width);
        auto tileFrom = [&](Value *row) {
          return code.CreateAdd(code.times(lengthOf({row, lines.begin}, tileRows), panels), panel);
        };
        if (nextLhs)
          prefetch(code, target, *nextLhs, tileFrom(bandLines.begin), band / tileRows * panels);
        if (nextRhs)
          prefetch(code, target, *nextRhs, tileFrom(rowSpan.begin),
                   ceilDiv(blockRows, tileRows) * panels);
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
      c = code.advance(sums, code.times(tile, tileRows * width));
      if (prefetches)
        prefetch(code, target, {c, tileRows, width, width});
    }
    if (prefetches)
      code.when(direct ? code.getTrue() : isLast, [&] {
        for (Value *buffer : epilogueBuffers(phase, op))
          prefetch(code, target, {code.advance(buffer, corner), tileRows, width, columns});
      });
    multiplyKeeping(
        code.CreateICmpEQ(lines.begin, rowSpan.begin), panel,
        {.a = a,
         .b = code.advance(b, code.times(panel, layout.bPanel)),
         .c = c,
         .rows = {lengthOf(lines), rows % tileRows},
         .vectors = {lengthOf(across, target.lanes), ceilDiv(columns, target.lanes) % tileVectors},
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
        ownLayout.aDepth = firstPanel ? layout.aDepth : tileRows;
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
  int64_t tileVectors = width / target.lanes;
  bool direct = false;
  /// Rows of lhs that are copied at once.
  int64_t band = 0;
  Value *lhsCopy = nullptr, *rhsCopy = nullptr, *sums = nullptr;
  Value *lhsKept = nullptr, *rhsKept = nullptr;
};

} // namespace

Generator scheduleDenseMatmul(const Site &site, MatmulOp op, Choices &choices) {
  return [schedule = DenseSchedule(site, op, choices)](KernelBuilder &builder) {
    builder.phase(schedule.tasks(), [&](Phase &phase) { Block(schedule, phase).build(); });
  };
}

} // namespace nc::cpu
