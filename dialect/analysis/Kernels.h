// Questions about kernels that the passes and the back ends both ask.
#pragma once

#include "dialect/Ops.h"

namespace nc {

/// Every value in a frame starts at a multiple of this many bytes.
constexpr int64_t FrameAlignment = 64;

bool isKernel(mlir::func::FuncOp function);

/// The kernel's anchor, or null for a kernel of maps and reductions.
mlir::Operation *anchorOf(mlir::func::FuncOp kernel);

mlir::Value stripReshapes(mlir::Value value);

/// The matrix that `value` is the transpose of, or else `value`.
mlir::Value unflipped(mlir::Value value);

/// Whether `op` is a reshape or a slice whose elements lie in one run of its input's memory.
bool isAlias(mlir::Operation *op);

/// The value whose memory `value` lies in, through aliases, and the offset in bytes.
std::pair<mlir::Value, int64_t> storageOf(mlir::Value value);

/// Whether `op` is a pointwise op or reshape that costs less than a load from memory.
bool isCheap(mlir::Operation *op);

/// Whether reading `value` costs little memory: a constant, or a broadcast of much less.
bool isCheapToRead(mlir::Value value);

/// The one operand of a cheap op that is not cheap to read, or null.
mlir::Value mainOperandOf(mlir::Operation *op);

/// How many products `op` holds, and the rows of each.
int64_t batchesOf(MatmulOp op);
int64_t rowsPerBatch(MatmulOp op);

/// Whether `op` multiplies a matrix and its own transpose, so that its result is symmetric.
bool isGram(MatmulOp op);

namespace attr {
/// On a matmul whose result is symmetric but for rounding, so that one triangle may stand for both.
constexpr llvm::StringLiteral Symmetric = "nc.symmetric";
} // namespace attr
/// Whether `op` is a Gram matrix, or is marked so.
bool isSymmetric(MatmulOp op);

/// Whether a broadcast only repeats along trailing axes, so that each input element serves one run
/// of the result.
bool repeatsTrailing(BroadcastOp op);

/// Whether a reduction is over trailing axes, so that each result element sums one run.
bool reducesTrailing(ReduceOp op);

/// Whether a kernel's partial sums are added up in the loop that computes its other results. That
/// takes sums that are results themselves, and results that all divide into the same rows.
bool sumsAlongside(mlir::func::FuncOp kernel);

/// Whether a result of a kernel may be written over one of its arguments.
bool canOverwrite(mlir::func::FuncOp kernel, unsigned argument, unsigned result);

/// The op to blame if `result`, a value in a kernel, is not finite: the first op before it that can
/// turn finite numbers into others, or else the anchor or its own op. Null for an argument.
mlir::Operation *suspectOf(mlir::Value result);

/// For each result of an entry, the parameter or state that has its name.
llvm::SmallVector<std::optional<unsigned>> replacedBy(mlir::func::FuncOp entry);

/// The size of one team's memory: the frame of the loop's body, and its own totals.
int64_t teamAreaBytes(LoopOp loop);

} // namespace nc
