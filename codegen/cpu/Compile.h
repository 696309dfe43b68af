// Turns a planned module into an artifact for a CPU.
#pragma once

#include "codegen/Backend.h"
#include "codegen/cpu/Target.h"

namespace nc {

/// Generates and links the code of a module that `nc-plan` has run on. The caller fills in the
/// config and the source.
mlir::FailureOr<Artifact> compileForCpu(mlir::ModuleOp module, const cpu::Target &target);

/// The code of the given kernels as one text file.
mlir::FailureOr<std::string> printCpuCode(llvm::ArrayRef<mlir::func::FuncOp> kernels,
                                          const cpu::Target &target, CodeText kind);

} // namespace nc
