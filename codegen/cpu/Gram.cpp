// The schedule of a matrix times its own transpose. The matrix is packed once, into panels that
// serve as both operands. A task computes one square on or below the diagonal, and stores it twice.
#include "codegen/cpu/Matmul.h"

using llvm::Value;

namespace nc::cpu {
namespace {

/// With fewer panels, the diagonal leaves too little to save.
constexpr int64_t LeastPanels = 4;
constexpr int64_t WidestSquare = 64;
constexpr int64_t UnitsPerChunk = 256;
constexpr int64_t MostPackedBytes = 256 << 20;

struct Gram {
  Gram(KernelBuilder &builder, MatmulOp op)
      : builder(builder), target(builder.target), op(op), size(shapeOf(op)[0]),
        depth(shapeOf(op.getLhs())[1]), perUnit(readsPairs(target, op.getReads()) ? 2 : 1),
        units(ceilDiv(depth, perUnit)), width(target.panelWidth()),
        side(std::clamp(size / (LeastPanels * width) * width, width, WidestSquare)),
        squares(ceilDiv(size, side)), panels(ceilDiv(size, width)) {}

  int64_t tasks() const { return squares * (squares + 1) / 2; }

  Span spanOf(Code &code, Value *square) const {
    return spanFrom(code, code.times(square, side), side, code.number(size));
  }

  void pack(Phase &phase) const {
    packPanel(phase, target, op.getRhs(), op.getReads(), width, phase.workspace());
  }

  /// Task t is square (i, j) for t = i (i + 1) / 2 + j.
  std::pair<Value *, Value *> squareOf(Phase &phase) const {
    Code &code = phase.code;
    Code::Values found = code.loop(
        code.number(0), code.number(squares), 1, {code.number(0), code.valueOf(phase.task)},
        [&](Value *, const Code::Values &at) -> Code::Values {
          Value *next = code.plus(at[0], 1);
          Value *past = code.CreateICmpSGE(at[1], next);
          return {code.CreateSelect(past, next, at[0]),
                  code.CreateSelect(past, code.CreateSub(at[1], next), at[1])};
        });
    return {found[0], found[1]};
  }

  /// Multiplies each pair of the square's panels that lies on or below the diagonal.
  void multiplyPanels(Phase &phase, Span rows, Span columns, Value *sums) const {
    Code &code = phase.code;
    code.loop(code.number(0), code.number(units), UnitsPerChunk, [&](Value *unit) {
      Value *chunk = code.advance(phase.workspace(), code.times(unit, width));
      code.loop(rows.begin, rows.end, width, [&](Value *row) {
        code.loop(columns.begin, code.least(columns.end, code.plus(row, 1)), width,
                  [&](Value *column) {
                    Value *place = code.CreateAdd(code.times(code.CreateSub(row, rows.begin), side),
                                                  code.CreateSub(column, columns.begin));
                    multiply(code, target,
                             {.tileRows = target.tileRows,
                              .tileVectors = target.tileVectors,
                              .aRow = 1,
                              .aDepth = width,
                              .bDepth = width,
                              .cRow = side,
                              .pairs = perUnit == 2},
                             {.a = code.advance(chunk, code.times(row, units)),
                              .b = code.advance(chunk, code.times(column, units)),
                              .c = code.advance(sums, place),
                              .rows = {code.number(width), width % target.tileRows},
                              .vectors = {code.number(target.tileVectors)},
                              .depth = code.least(code.CreateSub(code.number(units), unit),
                                                  code.number(UnitsPerChunk)),
                              .accumulate = code.CreateIsNotNull(unit)});
                  });
      });
    });
  }

  /// Fills in the panels above the diagonal of a square that lies on it.
  void complete(Code &code, Value *sums) const {
    int64_t lanes = target.lanes;
    code.loop(code.number(width), code.number(side), lanes, [&](Value *row) {
      code.loop(
          code.number(0), code.CreateAnd(row, code.number(-width)), lanes, [&](Value *column) {
            auto at = [&](Value *i, Value *j) {
              return code.advance(sums, code.CreateAdd(code.times(i, side), j));
            };
            transposeSquare(code, target, at(row, column), side, at(column, row), side, lanes);
          });
    });
  }

  void multiplySquare(Phase &phase) const {
    Code &code = phase.code;
    auto [i, j] = squareOf(phase);
    Value *sums = phase.scratch(side * side);
    multiplyPanels(phase, spanOf(code, i), spanOf(code, j), sums);
    Value *isDiagonal = code.CreateICmpEQ(i, j);
    if (side > width)
      code.when(isDiagonal, [&] { complete(code, sums); });

    Value *mirror = phase.scratch(side * side);
    Value *copies = code.CreateSelect(isDiagonal, code.number(1), code.number(2));
    code.loop(code.number(0), copies, 1, [&](Value *copy) {
      Value *mirrored = code.CreateIsNotNull(copy);
      code.when(mirrored, [&] { transposeMatrix(code, target, sums, mirror, side, side); });
      finishProduct(phase, op, 0, spanOf(code, code.CreateSelect(mirrored, j, i)),
                    spanOf(code, code.CreateSelect(mirrored, i, j)),
                    code.CreateSelect(mirrored, mirror, sums), side);
    });
  }

  KernelBuilder &builder;
  const Target &target;
  mutable MatmulOp op;
  int64_t size, depth, perUnit, units;
  /// Of a panel, and of a task's square.
  int64_t width, side;
  int64_t squares, panels;
};

} // namespace

bool buildGram(KernelBuilder &builder, MatmulOp op) {
  Gram gram(builder, op);
  int64_t bytes = 4 * gram.panels * gram.units * gram.width;
  if (gram.panels < LeastPanels || gram.tasks() < builder.threads || bytes > MostPackedBytes)
    return false;
  builder.info.workspaceBytes = bytes;
  builder.phase(gram.panels, [&](Phase &phase) { gram.pack(phase); });
  builder.phase(gram.tasks(), [&](Phase &phase) { gram.multiplySquare(phase); });
  return true;
}

} // namespace nc::cpu
