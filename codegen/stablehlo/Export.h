// Writes an entry as a StableHLO module, for XLA and the other compilers that read it.
#pragma once

#include "dialect/Ops.h"

namespace nc::stablehlo {

struct Exported {
  /// A module whose `@main` is the entry, in `func` and `stablehlo` ops alone.
  std::string text;
  /// Of its matmuls, which unlike ncc's attention also compute the scores that a mask hides.
  uint64_t flops = 0;
};

/// Takes an entry that autodiff has run on, and replaces its composites by primitives.
mlir::FailureOr<Exported> exportEntry(mlir::func::FuncOp entry);

} // namespace nc::stablehlo
