// How much memory the interpreter needs, so that a model too large for it is refused at once.
#pragma once

#include "dialect/Ops.h"

namespace nc {

/// The most that is live at once, in f64, in a function whose calls and gradients are expanded.
uint64_t bytesToInterpret(mlir::func::FuncOp function);

} // namespace nc
