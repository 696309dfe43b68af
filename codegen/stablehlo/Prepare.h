// Leaves only ops that mean the same in StableHLO.
#pragma once

#include "dialect/Ops.h"

namespace nc::stablehlo {

/// Spells out composites, tables and erf, and guards the cases that nc defines but StableHLO leaves
/// to the implementation.
void prepare(mlir::Block &block);

} // namespace nc::stablehlo
