// The schedules on `mma.sync` and FMAs, which every GPU can run. Each states its settings, and may
// leave results pending, for `KernelBuilder::finish`.
#pragma once

#include "codegen/ptx/common/AttentionGradient.h"
#include "codegen/ptx/common/Matmul.h"

namespace nc::ptx::sm80 {

void buildMatmul(KernelBuilder &builder, const MatmulProblem &problem);
void buildAttention(KernelBuilder &builder, const AttentionProblem &problem, AttentionOp op);
/// `results` are the places of dq, dk and dv.
void buildAttentionGrad(KernelBuilder &builder, const GradientProblem &problem,
                        llvm::ArrayRef<Memory> results);
/// Adds the phase that mends `problem.statistics` for the rows whose lse is too large. It has no
/// settings, since most of its blocks end at once.
void redoLargeRows(KernelBuilder &builder, const GradientProblem &problem);
/// Adds the phases for the gradients of learned captures. They serve every generation.
void buildCaptureGradients(KernelBuilder &builder, const GradientProblem &problem);

} // namespace nc::ptx::sm80
