// Lets exchanges among ranks overlap the work that follows them.
#pragma once

#include "mlir/IR/Block.h"

namespace nc {

/// Moves each `nc.start` up to where its tensors are complete, but keeps their order.
void startEarly(mlir::Block &block);

} // namespace nc
