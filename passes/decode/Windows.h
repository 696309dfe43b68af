// Spells shifts and short convolutions along time as the delays that a timeline knows.
#pragma once

#include "dialect/Ops.h"

namespace nc {

/// Changes no result of `forward`. What looks ahead stays as it is.
void alignWindows(mlir::func::FuncOp forward);

} // namespace nc
