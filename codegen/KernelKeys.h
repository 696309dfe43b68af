// Tells kernels apart by what they compute, across models, processes and machines.
#pragma once

#include "dialect/Ops.h"

namespace nc {

/// Serves the kernels of one context.
class KernelKeys {
public:
  /// Sixteen hex digits that stand for the kernel's ops, their types and how they are connected.
  /// Its name, its locations, its schedule and what passes noted on its ops do not count.
  std::string of(mlir::func::FuncOp kernel);

private:
  template <typename Printable> uint64_t hashOf(Printable printable);

  /// Printing is slow, and kernels share most of their types and attributes.
  llvm::DenseMap<const void *, uint64_t> hashes;
};

} // namespace nc
