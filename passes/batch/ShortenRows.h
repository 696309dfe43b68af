// nc-shorten-rows: the pass behind `train --length`.
#pragma once

#include "mlir/Pass/Pass.h"

namespace nc {

/// Makes each entry of an inlined module take only the first `length` positions of its rows. The
/// parameters keep their shapes, and masks and tables keep the values of those positions.
std::unique_ptr<mlir::Pass> createShortenRows(int64_t length = 0);

} // namespace nc
