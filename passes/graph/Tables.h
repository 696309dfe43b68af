// The work of nc-tables, for passes that build on a table.
#pragma once

#include "mlir/IR/Block.h"

namespace nc {

/// Moves the constant subgraphs of `block` into tables, and merges equal tables.
void foldTables(mlir::Block &block);

} // namespace nc
