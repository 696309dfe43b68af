// The schedules for sm_90a, on `wgmma` and TMA. Each states its settings, and may leave results
// pending, for `KernelBuilder::finish`.
#pragma once

#include "codegen/ptx/common/AttentionGradient.h"
#include "codegen/ptx/common/Matmul.h"

namespace nc::ptx::sm90 {

// Why these schedules cannot serve a problem on tensor cores; empty if they can.
llvm::StringRef whyNot(const MatmulProblem &problem);
llvm::StringRef whyNot(const AttentionProblem &problem);
llvm::StringRef whyNot(const GradientProblem &problem);

void buildMatmul(KernelBuilder &builder, const MatmulProblem &problem);
void buildAttention(KernelBuilder &builder, const AttentionProblem &problem, AttentionOp op);
/// `results` are the places of dq, dk and dv.
void buildAttentionGrad(KernelBuilder &builder, const GradientProblem &problem,
                        llvm::ArrayRef<Memory> results);

} // namespace nc::ptx::sm90
