// The work of nc-unflatten-rows, for the pass that resizes the batch.
#pragma once

#include "mlir/IR/BuiltinOps.h"

namespace nc {

void unflattenRows(mlir::ModuleOp module);

} // namespace nc
