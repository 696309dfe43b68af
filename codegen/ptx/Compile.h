// Turns a planned module into an artifact for a GPU.
#pragma once

#include "codegen/Backend.h"
#include "codegen/ptx/common/Target.h"

namespace nc::ptx {

/// The decisions for the kernels of a module that `nc-plan` has run on. They depend on the plan for
/// how operands are aligned, and for how many launches share a grid.
Scheduler schedulerFor(mlir::ModuleOp module, const Target &target);

/// Generates the PTX of a module that `nc-plan` has run on. The caller fills in the config and the
/// source.
mlir::FailureOr<Artifact> compile(mlir::ModuleOp module, const Target &target);

/// The code of the given kernels as one text file.
mlir::FailureOr<std::string> print(llvm::ArrayRef<mlir::func::FuncOp> kernels, const Target &target,
                                   CodeText kind);

/// Assembles each module with the ptxas on the path, if there is one, so that the driver need not.
llvm::Error addCubins(Artifact &artifact);

} // namespace nc::ptx
