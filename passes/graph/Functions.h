// What inlining and autodiff both do with the functions of a module that `verifyModel` accepts.
#pragma once

#include "dialect/Ops.h"

namespace nc {

/// Copies the body of `callee` to the builder's position, with the calls in it inlined and with
/// `site` as the caller in each location. Returns the results.
llvm::SmallVector<mlir::Value> inlineBody(mlir::OpBuilder &builder,
                                          const mlir::SymbolTable &symbols,
                                          mlir::func::FuncOp callee, mlir::ValueRange arguments,
                                          mlir::Location site);

/// Calls `rewrite` on each public function, and on each function that a rewritten one still names.
/// Erases the others.
void rewriteReached(mlir::ModuleOp module, const mlir::SymbolTable &symbols,
                    llvm::function_ref<void(mlir::func::FuncOp)> rewrite);

} // namespace nc
