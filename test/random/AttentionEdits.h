#pragma once

#include "test/random/Pool.h"

namespace nc {

/// Attention in primitives, with masks, biases, gates and sinks that read tensors.
mlir::Value growEditedAttention(Build &build, Pool &pool);

} // namespace nc
