#pragma once

#include "test/random/Pool.h"

namespace nc {

/// Some terms over the logits of one or two heads, in primitives, for each token.
mlir::Value growLoss(Build &build, Pool &pool);

} // namespace nc
