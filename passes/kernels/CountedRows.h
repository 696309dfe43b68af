// Lets a loss leave out the tokens that do not count, such as those of a prompt.
//
// The tokens are walked in another order: first those that count, and then the others. That is
// right on any target, and in any number of trips. A runtime that sees `nc.skippable` stops early.
#pragma once

#include "passes/batch/Slices.h"

namespace nc {

/// Builds, just before `loss`, whether each of its tokens has an effect on anything: `[tokens]` of
/// i1. Null if nothing shows that one might not. May move masks up from behind `loss`.
mlir::Value countedRows(Build &b, mlir::Operation *loss);

/// Like `buildSlices`, for a body that adds zeros to the totals for a row that is not `counted`.
/// Such a row gets zeros in the joined values.
llvm::SmallVector<mlir::Value> buildCountedSlices(Build &b, mlir::Value counted, int64_t sliceRows,
                                                  mlir::ValueRange inputs, mlir::TypeRange totals,
                                                  SliceBody body);

} // namespace nc
