#pragma once

#include "test/random/Pool.h"

namespace nc {

/// A cumsum, take, scatter, top-k, layer norm, or many slices of one tensor.
mlir::Value growAlongAxis(Build &build, Pool &pool);

} // namespace nc
