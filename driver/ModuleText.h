// A module as the text that users read and edit.
//
// The line that an op was traced from stands in a comment behind it, and not in a `loc(...)`:
//
//   %7 = nc.tanh %6 : tensor<8xf32>  // models/Layers.cpp:58
//
// The text stays readable, a copied line takes its origin along, and the parser still knows the
// op's own line, so that a message can name both.
#pragma once

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"

#include <string>

namespace nc {

constexpr uint64_t MaxModuleBytes = uint64_t{64} << 20;
constexpr int64_t MaxModuleNesting = 64;

/// Refuses, with a diagnostic, text on which MLIR's recursive parser or printer would run out of
/// stack or time.
mlir::LogicalResult checkModuleLimits(mlir::MLIRContext &context, llvm::StringRef text,
                                      llvm::StringRef name);

/// Parses and verifies. Gives null after a diagnostic.
mlir::OwningOpRef<mlir::ModuleOp> parseModule(mlir::MLIRContext &context, llvm::StringRef text,
                                              llvm::StringRef name);

enum class Origins : uint8_t {
  Traced, ///< For a model file, whose own lines are the ones that count.
  All     ///< For a dump: also the line of the model file.
};

/// Prints a module or a function.
std::string printModule(mlir::Operation *root, Origins origins);

/// The module and its locations as bytes, without the values of `nc.default` and `nc.config`.
std::string withoutDefaults(mlir::ModuleOp module);

} // namespace nc
