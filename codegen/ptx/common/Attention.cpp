#include "codegen/ptx/common/Attention.h"

#include "codegen/emit/CodeMask.h"

using llvm::Value;

namespace nc::ptx {

void Heads::copy(Phase &phase, const SharedTile &to, const Index &batch, const Index &head,
                 Int first, Value *enabled) const {
  GpuCode &code = phase.code;
  GlobalTile from{code.moved(operand.at(phase, {batch, 0, head, 0}), first, operand.strides[1]),
                  operand.strides[1]};
  if (length % to.rows != 0)
    from.rows = code.integer(length) - first;
  if (width != padded)
    from.columns = code.integer(width);
  to.copy(phase, from, enabled);
}

std::optional<double> AttentionProblem::findScale(mlir::Region &region) {
  double scale = 1;
  mlir::Value value = region.front().getTerminator()->getOperand(0);
  while (value != region.getArgument(0)) {
    mlir::Operation *op = value.getDefiningOp();
    if (!llvm::isa_and_nonnull<MulOp, DivOp>(op))
      return std::nullopt;
    unsigned side = llvm::isa<MulOp>(op) && splatValue(op->getOperand(0)) ? 0 : 1;
    std::optional<double> factor = splatValue(op->getOperand(side));
    if (!factor)
      return std::nullopt;
    scale *= llvm::isa<MulOp>(op) ? *factor : 1 / *factor;
    value = op->getOperand(1 - side);
  }
  // A gradient's region also yields the derivative, which need not be the true one.
  for (mlir::Value derivative : region.front().getTerminator()->getOperands().drop_front())
    if (!(std::abs(splatValue(derivative).value_or(NAN) - scale) <= 1e-6 * scale))
      return std::nullopt;
  return scale > 1e-6 && scale < 1e6 ? std::optional(scale) : std::nullopt;
}

Value *AttentionProblem::hidesAny(GpuCode &code, Int firstQuery, int64_t queries, Int firstKey,
                                  int64_t keys) const {
  CodeMask mask(range, {code});
  return mask.hidesAny(firstQuery, queries, firstKey, firstKey + (keys - 1)).value_or(nullptr);
}

Value *AttentionProblem::sees(GpuCode &code, Int query, Int key) const {
  CodeMask mask(range, {code});
  return mask.sees(mask.positionOf(query), key).value_or(nullptr);
}

mlir::Value storedForm(mlir::Value result) {
  auto convert = result.hasOneUse() ? llvm::dyn_cast<ConvertOp>(*result.user_begin()) : nullptr;
  return convert && typeOf(convert).getElementType().isBF16() ? convert.getResult() : result;
}

/// A thread's pairs in two neighbouring groups of eight columns, as bf16. Two lanes swap one each,
/// so that the even lane has four neighbours from the first group and the odd one from the second.
static Value *swapPairs(GpuCode &code, Value *isOdd, llvm::ArrayRef<Value *> own) {
  Value *first = code.packBf16(own[0], own[1]);
  Value *second = code.packBf16(own[2], own[3]);
  Value *got = code.instruction("shfl.sync.bfly.b32 $0, $1, 1, 31, -1;",
                                {code.CreateSelect(isOdd, first, second)}, code.getInt32Ty())[0];
  return code.vectorFrom(
      {code.CreateSelect(isOdd, got, first), code.CreateSelect(isOdd, second, got)});
}

void storeRows(Phase &phase, const WarpProduct &warp, const Fragment &rows, mlir::Value result,
               Memory to, const Index &batch, const Index &head, Int firstRow) {
  GpuCode &code = phase.code;
  llvm::ArrayRef<int64_t> shape = shapeOf(result);
  int64_t width = shape[3];
  int64_t bytes = storedForm(result) == result ? 4 : 2;
  // The four lanes of a row fill one sector, with two elements each of f32 or four of bf16.
  int64_t step = width % 2 == 0 && phase.builder.alignmentOf(to) % 8 == 0 ? 2 : 1;
  if (step == 2 && bytes == 2 && width % 16 == 0 && code.target.isAmpereOrLater())
    step = 4;
  Value *isOdd = (phase.lane % 2).equals(1);
  Index start = (batch * (shape[1] * shape[2]) + head) * (width * bytes);
  Value *first =
      code.moved(code.CreatePtrAdd(phase.pointer(to), code.valueOf(start)),
                 step == 4 ? warp.firstColumn + phase.lane % 2 * 6 : warp.firstColumn, bytes);
  auto piece = [&](int64_t row, int64_t column) {
    auto own = llvm::ArrayRef(rows.values).slice(row * rows.ownColumns + column, step);
    if (step == 4)
      return swapPairs(code, isOdd, own);
    Value *value = step == 2 ? code.vectorFrom(own) : own[0];
    if (bytes == 4)
      return value;
    return code.CreateTrunc(code.CreateLShr(Maths(code).roundToBf16(value), 16),
                            value->getType()->getWithNewType(code.getInt16Ty()));
  };
  for (int64_t row = 0; row < rows.ownRows; ++row) {
    // All lanes take part in the swaps, so these come before the branch.
    Code::Values pieces;
    for (int64_t column = 0; column < rows.ownColumns && Fragment::columnOffset(column) < width;
         column += step)
      pieces.push_back(piece(row, column));
    Int time = firstRow + warp.firstRow + Fragment::rowOffset(row);
    code.when(time < shape[1], [&] {
      Value *line = code.moved(first, time, bytes * shape[2] * width);
      for (auto [number, value] : llvm::enumerate(pieces)) {
        int64_t offset = Fragment::columnOffset(static_cast<int64_t>(number) * step);
        code.guard(offset + 6 < width ? nullptr : warp.firstColumn < width - offset, [&] {
          code.CreateAlignedStore(value, code.CreatePtrAdd(line, code.number(offset * bytes)),
                                  llvm::Align(bytes * step));
        });
      }
    });
  }
}

} // namespace nc::ptx
