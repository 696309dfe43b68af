// Reads the launch lists and constants of an artifact off a planned module, for any target.
#pragma once

#include "dialect/Ops.h"
#include "runtime/format/Artifact.h"

namespace nc {

/// Fills in the entries, the constants, and what the module says about each kernel. Returns the
/// kernels' functions, in the artifact's order.
mlir::FailureOr<llvm::SmallVector<mlir::func::FuncOp>> describeLaunches(mlir::ModuleOp module,
                                                                        Artifact &artifact);

/// The arguments and results of an entry, at any stage of the pipeline. The body stays empty.
Entry signatureOf(mlir::func::FuncOp function);

} // namespace nc
