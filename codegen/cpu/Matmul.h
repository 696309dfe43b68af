// What the general matmul schedule shares with those of symmetric and sparse products.
#pragma once

#include "codegen/cpu/Packing.h"

namespace nc::cpu {

/// Runs the epilogue on a finished part of one product, which lies at `sums`.
void finishProduct(Phase &phase, MatmulOp op, const Index &batch, Span lines, Span across,
                   llvm::Value *sums, int64_t stride);

/// Builds a matrix times its own transpose from one triangle. False if that would not pay.
bool buildGram(KernelBuilder &builder, MatmulOp op);

/// Builds a product that skips the zeros of the operand that `op` calls sparse.
void buildSparseMatmul(KernelBuilder &builder, MatmulOp op);

} // namespace nc::cpu
