// Finds where a pattern of the PDL dialect fits.
//
// MLIR's bytecode would do this too, but it takes one matmul for all of q, k and v, offers ops that
// were just replaced, and compares attributes only as they are stored.
#pragma once

#include "driver/rules/Bindings.h"

#include "mlir/Dialect/PDL/IR/PDLOps.h"

namespace nc {

struct Match {
  Bindings bindings;
  /// Whether it holds an op that the root does not read, and which may thus come after it.
  bool hasSiblings = false;
};

/// Offers `accept` each way in which the pattern fits with `root` as its root, the earliest
/// siblings first, until it returns true. `miss` receives why the last one with the right ops did
/// not hold.
bool forEachMatch(mlir::pdl::PatternOp pattern, mlir::Operation *root, std::string &miss,
                  llvm::function_ref<bool(const Match &)> accept);

} // namespace nc
