// The constraints and rewrites, written in C++, that PDLL rules can call.
#pragma once

#include "driver/rules/Bindings.h"

#include "llvm/ADT/StringSet.h"

namespace nc {

class Draft;

struct NativeCall;

struct Native {
  bool isRewrite;
  llvm::StringRef name;
  /// A letter for each argument, and for the result: V for a value, A for an attribute, O for an
  /// op.
  llvm::StringRef arguments;
  llvm::StringRef results;
  bool (*run)(NativeCall &);

  /// Runs the native of the PDL op `call`, and gives its result. Nothing if it does not hold.
  /// Rewrites build in `draft`.
  static std::optional<Entity> evaluate(mlir::Operation *call, const Bindings &bindings,
                                        Draft *draft = nullptr);
};

llvm::ArrayRef<Native> natives();

/// PDLL that declares all but those whose names a file has `taken` for its own.
std::string declareNatives(const llvm::StringSet<> &taken);

} // namespace nc
