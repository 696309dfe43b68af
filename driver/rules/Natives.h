// The constraints and rewrites, written in C++, that PDLL rules can call.
#pragma once

#include "mlir/IR/PatternMatch.h"

namespace nc {

struct Native {
  bool isRewrite;
  llvm::StringRef name;
  /// A letter for each argument and result: V for a value, A for an attribute.
  llvm::StringRef arguments;
  llvm::StringRef results;
  /// A rewrite must give its results even when it returns false.
  bool (*run)(mlir::PatternRewriter &, mlir::PDLResultList &, llvm::ArrayRef<mlir::PDLValue>);
};

llvm::ArrayRef<Native> natives();

/// PDLL that declares them all.
std::string declareNatives();

} // namespace nc
