// Builds valid random graphs over all primitives and composites.
#pragma once

#include "dialect/Ops.h"

namespace nc {

/// A graph grows in steps of one op or a few.
constexpr int64_t MaxGraphSteps = 24;

/// Adds the entry `@graphSEED`, and the function that it calls or differentiates. Fewer `steps`
/// give the start of the same graph.
void addRandomGraph(mlir::ModuleOp module, uint64_t seed, int64_t steps = MaxGraphSteps);

} // namespace nc
