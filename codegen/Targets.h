// The values of --target, and what sets them apart.
#pragma once

#include "codegen/Backend.h"

namespace nc {

struct TargetInfo {
  enum class Product : uint8_t {
    /// Kernels and their launches, which a .ncx can hold.
    Kernels,
    /// A module for another compiler, which makes its own kernels.
    Export,
    /// Nothing: the interpreter runs the model. The back end only lends `ncc check` its passes.
    Interpreted
  };

  llvm::StringLiteral name;
  std::unique_ptr<Backend> (*createBackend)(const BackendOptions &options);
  Product product = Product::Kernels;
  /// What --emit calls the text that is nearest to the machine.
  llvm::StringLiteral assembly = "";
  /// Whether the code depends on `BackendOptions::threads`.
  bool takesThreads = false;
  bool takesMatmulTile = false;
  /// Whether the results of bf16 matmuls may be rounded to bf16 too.
  bool storesBf16 = false;

  bool hasKernels() const { return product == Product::Kernels; }
  bool exports() const { return product == Product::Export; }
  bool interprets() const { return product == Product::Interpreted; }
};

llvm::ArrayRef<TargetInfo> allTargets();
std::vector<std::string> targetNames();
/// Null if there is none of that name.
const TargetInfo *findTarget(llvm::StringRef name);

} // namespace nc
