// The schedule of a symmetric product. Its operands are packed into panels, and a matrix times its
// own transpose only once. A task computes one square on or below the diagonal, and stores it
// twice.
#include "codegen/cpu/Matmul.h"
#include "dialect/analysis/Kernels.h"

#include <numeric>

using llvm::Value;

namespace nc::cpu {
namespace {

/// With fewer panels, the diagonal leaves too little to save.
constexpr int64_t LeastPanels = 4;
constexpr int64_t WidestSquare = 64;
constexpr int64_t UnitsPerChunk = 256;
constexpr int64_t MostPackedBytes = 256 << 20;

struct Gram {
  Gram(const Target &target, MatmulOp op)
      : target(target), op(op), size(shapeOf(op)[0]), depth(shapeOf(op.getLhs())[1]),
        perUnit(readsPairs(target, op.getReads()) ? 2 : 1), units(ceilDiv(depth, perUnit)),
        width(target.panelWidth()), panels(ceilDiv(size, width)),
        lhsAt(isGram(op) ? 0 : panels * units * width) {}

  int64_t packedBytes() const { return 4 * (lhsAt + panels * units * width); }
  int64_t usualSide() const {
    return std::clamp(size / (LeastPanels * width) * width, width, WidestSquare);
  }
  int64_t tasksOf(int64_t anySide) const {
    int64_t squares = ceilDiv(size, anySide);
    return squares * (squares + 1) / 2;
  }

  void decide(Choices &choices) {
    side = choices.number("block_size", blocksOf(size, width), [&] {
      return picked(choices, usualSide(), "squares of {0} make {1} on or below the diagonal",
                    usualSide(), counted(tasksOf(usualSide()), "task"));
    });
    int64_t usual = UnitsPerChunk * perUnit;
    chunkUnits = choices.number("block_depth", blocksOf(std::max(depth, usual), 2 * target.lanes),
                                [&] { return usual; }) /
                 perUnit;
  }

  Span spanOf(Code &code, Value *square) const {
    return spanFrom(code, code.times(square, side), side, code.number(size));
  }

  void pack(Phase &phase) const {
    packPanel(phase, target, op.getRhs(), MatmulSide::Rhs, op.getReads(), phase.task, width,
              PackingDepth, phase.workspace());
    if (lhsAt > 0)
      packPanel(phase, target, op.getLhs(), MatmulSide::Lhs, op.getReads(), phase.task, width,
                PackingDepth, phase.code.advance(phase.workspace(), lhsAt));
  }

  /// Task t is square (i, j) for t = i (i + 1) / 2 + j.
  std::pair<Value *, Value *> squareOf(Phase &phase) const {
    Code &code = phase.code;
    Code::Values found =
        code.loop(code.number(0), code.number(ceilDiv(size, side)), 1,
                  {code.number(0), code.valueOf(phase.task)},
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
    code.loop(code.number(0), code.number(units), chunkUnits, [&](Value *unit) {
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
                              .pairs = perUnit == 2,
                              .depthMultiple = std::gcd(units, chunkUnits)},
                             {.a = code.advance(chunk, code.plus(code.times(row, units), lhsAt)),
                              .b = code.advance(chunk, code.times(column, units)),
                              .c = code.advance(sums, place),
                              .rows = {code.number(width), width % target.tileRows},
                              .vectors = {code.number(target.tileVectors)},
                              .depth = code.least(code.CreateSub(code.number(units), unit),
                                                  code.number(chunkUnits)),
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

  const Target &target;
  mutable MatmulOp op;
  int64_t size, depth, perUnit, units;
  int64_t width, panels;
  /// Where the panels of lhs start in the workspace.
  int64_t lhsAt;
  /// Of a task's square.
  int64_t side = 0;
  int64_t chunkUnits = 0;
};

} // namespace

bool canBeGram(const Target &target, MatmulOp op) {
  return isSymmetric(op) && Gram(target, op).packedBytes() <= MostPackedBytes;
}

bool gramPays(const Site &site, MatmulOp op, Choices &choices) {
  Gram gram(site.target, op);
  if (gram.panels < LeastPanels)
    return picked(choices, false, "the result is symmetric, but {0} columns leave little to save",
                  gram.size);
  if (int64_t tasks = gram.tasksOf(gram.usualSide()); tasks < site.threads)
    return picked(choices, false,
                  "the result is symmetric, but a triangle has only {0} tasks for {1} threads",
                  tasks, site.threads);
  return picked(choices, true, "the result is symmetric, so one triangle is enough");
}

Generator scheduleGram(const Site &site, MatmulOp op, Choices &choices) {
  Gram gram(site.target, op);
  gram.decide(choices);
  return [gram](KernelBuilder &builder) {
    builder.info.workspaceBytes = gram.packedBytes();
    builder.phase(gram.panels, [&](Phase &phase) { gram.pack(phase); });
    builder.phase(gram.tasksOf(gram.side), [&](Phase &phase) { gram.multiplySquare(phase); });
  };
}

} // namespace nc::cpu
