// The work of nc-fold-constants, for the passes that follow an axis.
#pragma once

#include "mlir/IR/BuiltinOps.h"

namespace nc {

/// Changes no op that depends on an input but look-ups, so every axis of size 1 keeps its place.
void foldConstants(mlir::ModuleOp module);

} // namespace nc
