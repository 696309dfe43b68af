// What the schedules of attention and its gradient share.
//
// A block owns some rows of one head, and streams tiles of the other side past them: keys past
// queries, or for dk and dv queries past keys. Tiles that the mask hides are skipped, and only
// those on its edge are masked.
#pragma once

#include "codegen/ptx/common/Operand.h"
#include "codegen/ptx/common/WarpProduct.h"
#include "dialect/analysis/LogSumExp.h"
#include "dialect/ir/Attention.h"
#include "dialect/ir/KeyRange.h"

namespace nc::ptx {

/// A [batch, time, head, width] operand.
struct Heads {
  Heads(KernelBuilder &builder, mlir::Value value, Precision reads)
      : operand(Operand::find(builder, value, shapeOf(value), reads, Operand::Order::AsGiven)),
        length(shapeOf(value)[1]), width(shapeOf(value)[3]), padded(roundUp(width, 16)) {
    operand.stage(builder, value, shapeOf(value), reads);
  }

  SharedTile tile(int64_t rows) const { return {rows, padded, operand.elementBytes}; }
  /// Starts copying rows from `first` on, which is a multiple of the tile's rows.
  void copy(Phase &phase, const SharedTile &to, const Index &batch, const Index &head, Int first,
            llvm::Value *enabled = nullptr) const;

  Operand operand;
  int64_t length, width, padded;
};

struct AttentionProblem {
  using Value = llvm::Value;

  /// Adds the phases that prepare q, k and v, if they need any.
  template <typename Op>
  AttentionProblem(KernelBuilder &builder, Op op)
      : q(builder, op.getQ(), op.getReads()), k(builder, op.getK(), op.getReads()),
        v(builder, op.getV(), op.getReads()), tensorCores(q.operand.elementBytes == 2),
        function(op), live(op.getLive()), unguarded(op.getUnguarded()),
        isPlain(isPlainAttention(op)), bounds(scoreBounds(op)), batches(shapeOf(op.getQ())[0]),
        heads(shapeOf(op.getQ())[2]), keyHeads(shapeOf(op.getK())[2]),
        range(KeyRange::of(op).trimmed(q.length, k.length)),
        scale(isHeavy() ? std::nullopt : findScale(function.region)) {
    builder.info.tensorCores = tensorCores;
  }

  /// Whether the softmax can do without a maximum.
  bool bounded() const { return bounds.ofResult() <= SafeExponent; }

  /// Whether a score needs registers for captures or a gate.
  bool isHeavy() const { return !function.captures.empty() || function.isGated(); }

  /// Whether the mask hides some pair in this range; null if it hides none anywhere.
  Value *hidesAny(GpuCode &code, Int firstQuery, int64_t queries, Int firstKey, int64_t keys) const;
  /// Null if every query sees every key.
  Value *sees(GpuCode &code, Int query, Int key) const;

  Heads q, k, v;
  bool tensorCores;
  ScoreFunction function;
  /// Null if any tile may have a weight.
  mlir::Value live;
  bool unguarded, isPlain;
  Bounds bounds;
  int64_t batches, heads, keyHeads;
  KeyRange range;
  /// The factor of a region that only scales, which then joins the exponent's own.
  std::optional<double> scale;

private:
  /// The constant that the score is the dot product times, if it is.
  static std::optional<double> findScale(mlir::Region &region);
};

inline Code::Values joined(std::initializer_list<llvm::ArrayRef<llvm::Value *>> parts) {
  Code::Values all;
  for (llvm::ArrayRef<llvm::Value *> part : parts)
    llvm::append_range(all, part);
  return all;
}

/// A result of attention as the kernel stores it: rounded to bf16 if it is used only so.
mlir::Value storedForm(mlir::Value result);

/// Stores a warp's rows of a [batch, time, head, width] result, from `firstRow` on.
void storeRows(Phase &phase, const WarpProduct &warp, const Fragment &rows, mlir::Value result,
               Memory to, const Index &batch, const Index &head, Int firstRow);

} // namespace nc::ptx
