// The schedules for sm_90a. Each gives the reason why it cannot serve a problem, or else builds it
// and gives nothing.
#pragma once

#include "codegen/ptx/common/AttentionGradient.h"
#include "codegen/ptx/common/Matmul.h"

namespace nc::ptx::sm90 {

llvm::StringRef buildMatmul(KernelBuilder &builder, const MatmulProblem &problem);
llvm::StringRef buildAttention(KernelBuilder &builder, const AttentionProblem &problem,
                               AttentionOp op);
/// `results` are the places of dq, dk and dv.
llvm::StringRef buildAttentionGrad(KernelBuilder &builder, const GradientProblem &problem,
                                   llvm::ArrayRef<Memory> results);

} // namespace nc::ptx::sm90
