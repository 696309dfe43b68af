#include "codegen/ptx/Attention.h"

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

void AttentionTiling::fit(int64_t ownLength, int64_t streamedLength, int64_t sharedBytes,
                          llvm::function_ref<int64_t(const AttentionTiling &)> bytes) {
  while (warps > 1 && owned() / 2 >= ownLength)
    warps /= 2;
  while (streamed > 16 && streamed / 2 >= streamedLength)
    streamed /= 2;
  while (bytes(*this) > sharedBytes && (warps > 1 || streamed > 16))
    (streamed > 16 && (warps == 1 || 2 * streamed >= owned()) ? streamed : warps) /= 2;
}

/// The constant that the score is the dot product times, if it is.
static std::optional<double> findScale(mlir::Region &region) {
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
  return scale > 1e-6 && scale < 1e6 ? std::optional(scale) : std::nullopt;
}

void AttentionProblem::simplify() {
  scale = findScale(region);
  if (window && (*window >= offset + q.length || leading == k.length))
    window.reset();
}

TileRange AttentionProblem::keyTiles(GpuCode &code, Int firstQuery, int64_t count,
                                     int64_t size) const {
  Int zero = code.integer(0);
  Int end = code.integer(k.length);
  if (causal)
    end = ((firstQuery + count).atMost(q.length) + offset).atLeast(0).atMost(end);
  Int last = (end + (size - 1)) / size;
  if (!window)
    return {last, zero, zero};
  Int first = ((firstQuery + (offset + 1 - *window)).atLeast(0) / size).atMost(last);
  Int kept = first.atMost(ceilDiv(leading, size));
  return {last - (first - kept), kept, first - kept};
}

TileRange AttentionProblem::queryTiles(GpuCode &code, Int firstKey, int64_t count,
                                       int64_t size) const {
  Int end = code.integer(q.length);
  if (window)
    end = code.pick(firstKey < leading, end,
                    (firstKey + (count - 1 + *window - offset)).atLeast(0).atMost(end));
  Int last = (end + (size - 1)) / size;
  Int first = causal ? ((firstKey - offset).atLeast(0) / size).atMost(last) : code.integer(0);
  return {last - first, code.integer(0), first};
}

Value *AttentionProblem::hidesAny(GpuCode &code, Int firstQuery, int64_t queries, Int firstKey,
                                  int64_t keys) const {
  Int lastKey = firstKey + (keys - 1);
  Value *hides = causal ? firstQuery + offset < lastKey : nullptr;
  if (!window)
    return hides;
  Value *far =
      code.both(firstQuery + (queries - 1 + offset) - firstKey >= *window, lastKey >= leading);
  return hides ? code.CreateOr(hides, far) : far;
}

Value *AttentionProblem::sees(GpuCode &code, Int query, Int key) const {
  Int distance = query + offset - key;
  Value *near = window ? distance < *window : nullptr;
  if (window && leading > 0)
    near = code.CreateOr(near, key < leading);
  return code.both(causal ? distance >= 0 : nullptr, near);
}

Code::Values AttentionProblem::score(GpuCode &code, Value *dot, Int head, Int query,
                                     Int key) const {
  if (scale)
    return {dot};
  return Maths(code).apply(region, {dot, head, query + offset, key}, bounds);
}

void storeRows(Phase &phase, const WarpProduct &warp, const Fragment &rows, mlir::Value result,
               Memory to, const Index &batch, const Index &head, Int firstRow) {
  GpuCode &code = phase.code;
  llvm::ArrayRef<int64_t> shape = shapeOf(result);
  int64_t width = shape[3];
  // The four lanes of a row fill one sector with their pairs.
  int64_t step = width % 2 == 0 && phase.builder.alignmentOf(to) % 8 == 0 ? 2 : 1;
  Value *first = code.advance(phase.pointer(to), (batch * (shape[1] * shape[2]) + head) * width);
  first = code.moved(first, warp.firstColumn, 4);
  for (int64_t row = 0; row < rows.ownRows; ++row) {
    Int time = firstRow + warp.firstRow + Fragment::rowOffset(row);
    code.when(time < shape[1], [&] {
      Value *line = code.moved(first, time, 4 * shape[2] * width);
      for (int64_t column = 0; column < rows.ownColumns; column += step) {
        int64_t offset = Fragment::columnOffset(column);
        if (offset >= width)
          continue;
        code.guard(offset + 6 < width ? nullptr : warp.firstColumn < width - offset, [&] {
          Value *value = rows.at(row, column);
          if (step == 2)
            value = code.vectorFrom({value, rows.at(row, column + 1)});
          code.CreateAlignedStore(value, code.advance(line, code.number(offset)),
                                  llvm::Align(4 * step));
        });
      }
    });
  }
}

} // namespace nc::ptx
