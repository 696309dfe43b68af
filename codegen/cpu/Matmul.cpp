// The matmul schedule. A task owns a block of the result and walks k in chunks. A chunk of rhs lies
// in the core's cache as panels; bands of lhs stream past it, and a band of the result goes through
// the fused epilogue while it is still in the first cache.
#include "codegen/cpu/Packing.h"
#include "codegen/cpu/Tiles.h"
#include "dialect/Kernels.h"

using llvm::Value;

namespace nc::cpu {
namespace {

/// Rows of a transposed lhs that are copied at once; a multiple of every tile and vector.
constexpr int64_t TransposedBand = 48;
constexpr int64_t MaxChunk = 512;

class MatmulSchedule {
public:
  MatmulSchedule(KernelBuilder &builder, MatmulOp op)
      : builder(builder), target(builder.target), op(op),
        batches(product(shapeOf(op.getRhs()).drop_back(2))), depth(shapeOf(op.getLhs()).back()),
        columns(shapeOf(op).back()), rows(sizeOf(op) / batches / columns),
        width(target.panelWidth()) {
    auto unpack = op.getRhs().getDefiningOp<UnpackOp>();
    int64_t perUnit = op.getReads() == Precision::BF16 && target.pairsBf16 ? 2 : 1;
    if (unpack && llvm::isa<mlir::BlockArgument>(unpack.getInput()) &&
        shapeOf(unpack.getInput()).take_back(2) == llvm::ArrayRef{width, perUnit})
      packed = unpack.getInput();
    chooseBlocks();
  }

  void build() {
    int64_t rowBlocks = ceilDiv(rows, blockRows);
    int64_t columnBlocks = ceilDiv(columns, blockColumns);
    builder.phase(batches * rowBlocks * columnBlocks, [&](Phase &phase) {
      Code &code = phase.code;
      auto [upper, columnBlock] = code.divide(phase.task, columnBlocks);
      auto [batch, rowBlock] = code.divide(upper, rowBlocks);
      auto span = [&](const Index &block, int64_t size, int64_t extent) -> Span {
        Value *begin = code.valueOf(block * size);
        return {begin, code.least(code.plus(begin, size), code.number(extent))};
      };
      buildBlock(phase, batch, span(rowBlock, blockRows, rows),
                 span(columnBlock, blockColumns, columns));
    });
  }

private:
  /// Picks the blocks that finish soonest, counting multiplies, copies and idle threads.
  void chooseBlocks() {
    int64_t chunks = depth <= MaxChunk ? 1 : ceilDiv(depth, 3 * MaxChunk / 4);
    chunk = chunks == 1 ? depth : roundUp(ceilDiv(depth, chunks), 2 * target.lanes);
    int64_t panels = ceilDiv(columns, width);
    int64_t mostPanels =
        std::clamp<int64_t>(target.cacheBytes * 3 / 8 / (4 * chunk * width), 1, 32);
    int64_t mostRows = 1536;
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

  /// Whether the tiles can read lhs where it lies, without its lines evicting each other.
  static bool readsInPlace(const Operand &lhs) {
    if (!lhs.inMemory())
      return false;
    return lhs.runsAlongDepth() ? lhs.inMemory()->lineStride % 1024 != 0
                                : lhs.inMemory()->depthStride <= 512;
  }

  void buildBlock(Phase &phase, const Index &batch, Span rowSpan, Span columnSpan) {
    Code &code = phase.code;
    Operand lhs(phase, target, op.getLhs(), Operand::Side::Lhs, rows, depth, batch, op.getReads());
    Operand rhs(phase, target, op.getRhs(), Operand::Side::Rhs, columns, depth, batch,
                op.getReads());
    int64_t units = ceilDiv(chunk, lhs.perUnit);
    bool inPlace = readsInPlace(lhs);
    int64_t band = inPlace || lhs.runsAlongDepth() ? target.tileRows : TransposedBand;
    // A result that is only stored needs no epilogue.
    bool direct = phase.results.size() == 1 && stripReshapes(phase.results[0]) == op.getResult() &&
                  columns % target.lanes == 0;

    ProductLayout layout{.tileRows = target.tileRows,
                         .tileVectors = target.tileVectors,
                         .aRow = lhs.runsAlongDepth() ? paddedStride(units) : 1,
                         .aDepth = lhs.runsAlongDepth() ? 1 : band,
                         .bDepth = width,
                         .bPanel = (packed ? shapeOf(packed)[1] : units) * width,
                         .cRow = direct ? columns : paddedStride(blockColumns),
                         .pairs = lhs.perUnit == 2};
    if (inPlace) {
      layout.aRow = lhs.inMemory()->lineStride;
      layout.aDepth = lhs.inMemory()->depthStride;
    }
    Value *a = inPlace ? lhs.inMemory()->base : phase.scratch(band * paddedStride(units));
    Value *b = packed ? phase.arguments[packed].base : phase.scratch(units * blockColumns);
    Value *sums =
        direct ? nullptr : phase.scratch((chunk < depth ? blockRows : band) * layout.cRow);
    Value *vectors = code.CreateUDiv(
        code.plus(code.CreateSub(columnSpan.end, columnSpan.begin), target.lanes - 1),
        code.number(target.lanes));

    auto multiplyChunk = [&](Value *k) {
      Span along{k, code.least(code.plus(k, chunk), code.number(depth))};
      Product part{.b = b,
                   .vectors = {vectors, ceilDiv(columns, target.lanes) % target.tileVectors},
                   .depth =
                       code.CreateUDiv(code.plus(code.CreateSub(along.end, k), lhs.perUnit - 1),
                                       code.number(lhs.perUnit)),
                   .accumulate = code.CreateIsNotNull(k)};
      if (packed)
        part.b = code.advance(b, code.CreateAdd(code.times(columnSpan.begin, layout.bPanel / width),
                                                code.times(k, width / lhs.perUnit)));
      else
        rhs.copyPanels(columnSpan, along, chunk, b, width, layout.bPanel);

      code.loop(rowSpan.begin, rowSpan.end, band, [&](Value *row) {
        Span lines{row, code.least(code.plus(row, band), rowSpan.end)};
        part.rows = {code.CreateSub(lines.end, row), rows % target.tileRows};
        part.a = a;
        if (inPlace)
          part.a = code.advance(
              a, code.CreateAdd(code.times(row, layout.aRow), code.times(k, layout.aDepth)));
        else if (lhs.runsAlongDepth())
          lhs.copyLines(lines, along, a, layout.aRow);
        else
          lhs.copyPanels(lines, along, chunk, a, band, band);
        part.c = sums;
        if (direct)
          part.c = code.advance(code.advance(phase.outputs[0], batch * (rows * columns)),
                                code.CreateAdd(code.times(row, columns), columnSpan.begin));
        else if (chunk < depth)
          part.c = code.advance(sums, code.times(code.CreateSub(row, rowSpan.begin), layout.cRow));
        multiply(code, target, layout, part);
        if (!direct)
          code.when(code.CreateICmpEQ(along.end, code.number(depth)),
                    [&] { finish(phase, batch, lines, columnSpan, part.c, layout.cRow); });
      });
    };
    if (chunk < depth)
      code.loop(code.number(0), code.number(depth), chunk, multiplyChunk);
    else
      multiplyChunk(code.number(0));
  }

  /// Runs the epilogue on a finished band.
  void finish(Phase &phase, const Index &batch, Span lines, Span columnSpan, Value *sums,
              int64_t stride) {
    Code &code = phase.code;
    Value *corner = code.CreateAdd(code.times(lines.begin, stride), columnSpan.begin);
    Index row;
    auto place = [&](const Index &index) {
      return row * stride + code.divide(index, columns).second;
    };
    Emitter elements = phase.elements({{op, {code.advance(sums, code.CreateNeg(corner)), place}}});
    auto all = llvm::to_vector(llvm::seq<unsigned>(phase.results.size()));
    code.forRange(lines.begin, lines.end, rows, [&](const Index &current) {
      row = current;
      code.forVectors(columnSpan.begin, columnSpan.end, columns, [&](const Index &column) {
        phase.storeResults(elements, all, (batch * rows + row) * columns + column);
      });
    });
  }

  KernelBuilder &builder;
  const Target &target;
  MatmulOp op;
  int64_t batches, depth, columns, rows, width;
  /// The argument that holds rhs as panels, if there is one.
  mlir::Value packed;
  int64_t chunk = 0, blockRows = 0, blockColumns = 0;
};

} // namespace

void buildMatmul(KernelBuilder &builder, MatmulOp op) { MatmulSchedule(builder, op).build(); }

} // namespace nc::cpu
