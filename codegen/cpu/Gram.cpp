// The schedule of a matrix times its own transpose. The matrix is packed once, into panels that
// serve as both operands. A task computes one square on or below the diagonal, and stores it twice.
#include "codegen/cpu/Matmul.h"

using llvm::Value;

namespace nc::cpu {
namespace {

constexpr int64_t Side = 64;
/// With fewer, the diagonal leaves too little to save.
constexpr int64_t LeastPanels = 4;
constexpr int64_t UnitsPerChunk = 256;
constexpr int64_t MostPackedBytes = 256 << 20;

struct Gram {
  Gram(KernelBuilder &builder, MatmulOp op)
      : builder(builder), target(builder.target), op(op), size(shapeOf(op)[0]),
        depth(shapeOf(op.getLhs())[1]),
        perUnit(op.getReads() == Precision::BF16 && target.pairsBf16 ? 2 : 1),
        units(ceilDiv(depth, perUnit)), panels(ceilDiv(size, Side)) {}

  int64_t tasks() const { return panels * (panels + 1) / 2; }

  Span spanOf(Code &code, Value *panel) const {
    Value *begin = code.times(panel, Side);
    return {begin, code.least(code.plus(begin, Side), code.number(size))};
  }

  void pack(Phase &phase) const {
    packPanel(phase, target, op.getRhs(), op.getReads(), Side, phase.workspace());
  }

  /// Task t is square (i, j) for t = i (i + 1) / 2 + j.
  std::pair<Value *, Value *> squareOf(Phase &phase) const {
    Code &code = phase.code;
    Code::Values found = code.loop(
        code.number(0), code.number(panels), 1, {code.number(0), code.valueOf(phase.task)},
        [&](Value *, const Code::Values &at) -> Code::Values {
          Value *next = code.plus(at[0], 1);
          Value *past = code.CreateICmpSGE(at[1], next);
          return {code.CreateSelect(past, next, at[0]),
                  code.CreateSelect(past, code.CreateSub(at[1], next), at[1])};
        });
    return {found[0], found[1]};
  }

  void multiplySquare(Phase &phase) const {
    Code &code = phase.code;
    auto [i, j] = squareOf(phase);
    int64_t vectors = Side / target.lanes;
    Value *sums = phase.scratch(Side * Side);
    code.loop(code.number(0), code.number(units), UnitsPerChunk, [&](Value *unit) {
      auto chunkOf = [&](Value *panel) {
        return code.advance(phase.workspace(),
                            code.times(code.CreateAdd(code.times(panel, units), unit), Side));
      };
      multiply(code, target,
               {.tileRows = target.tileRows,
                .tileVectors = target.tileVectors,
                .aRow = 1,
                .aDepth = Side,
                .bDepth = Side,
                .bPanel = target.panelWidth(),
                .cRow = Side,
                .pairs = perUnit == 2},
               {.a = chunkOf(i),
                .b = chunkOf(j),
                .c = sums,
                .rows = {code.number(Side), Side % target.tileRows},
                .vectors = {code.number(vectors), vectors % target.tileVectors},
                .depth = code.least(code.CreateSub(code.number(units), unit),
                                    code.number(UnitsPerChunk)),
                .accumulate = code.CreateIsNotNull(unit)});
    });

    Value *mirror = phase.scratch(Side * Side);
    Value *copies = code.CreateSelect(code.CreateICmpEQ(i, j), code.number(1), code.number(2));
    code.loop(code.number(0), copies, 1, [&](Value *copy) {
      Value *mirrored = code.CreateIsNotNull(copy);
      code.when(mirrored, [&] { transposeMatrix(code, target, sums, mirror, Side, Side); });
      finishProduct(phase, op, 0, spanOf(code, code.CreateSelect(mirrored, j, i)),
                    spanOf(code, code.CreateSelect(mirrored, i, j)),
                    code.CreateSelect(mirrored, mirror, sums), Side);
    });
  }

  KernelBuilder &builder;
  const Target &target;
  mutable MatmulOp op;
  int64_t size, depth, perUnit, units, panels;
};

} // namespace

bool buildGram(KernelBuilder &builder, MatmulOp op) {
  Gram gram(builder, op);
  int64_t bytes = 4 * gram.panels * gram.units * Side;
  if (gram.panels < LeastPanels || gram.tasks() < builder.threads || bytes > MostPackedBytes)
    return false;
  builder.info.workspaceBytes = bytes;
  builder.phase(gram.panels, [&](Phase &phase) { gram.pack(phase); });
  builder.phase(gram.tasks(), [&](Phase &phase) { gram.multiplySquare(phase); });
  return true;
}

} // namespace nc::cpu
