// Turns a planned module into an artifact.
#pragma once

#include "codegen/cpu/Target.h"
#include "dialect/Ops.h"
#include "runtime/format/Artifact.h"

namespace nc {

enum class CodeText { Llvm, Assembly };

/// Generates and links the code of a module that `nc-plan` has run on. The caller fills in the
/// config and the source.
mlir::FailureOr<Artifact> compileForCpu(mlir::ModuleOp module, const cpu::Target &target);

/// The code of the given kernels as one text file.
mlir::FailureOr<std::string> printCpuCode(llvm::ArrayRef<mlir::func::FuncOp> kernels,
                                          const cpu::Target &target, CodeText kind);

/// The arguments and results of an entry, at any stage of the pipeline. The body stays empty.
Entry signatureOf(mlir::func::FuncOp function);

} // namespace nc
