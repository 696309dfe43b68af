// Gets an operand of a matmul or attention into a form that can be copied 16 bytes at a time.
#pragma once

#include "codegen/ptx/common/KernelBuilder.h"

namespace nc::ptx {

/// A tensor in global memory. One of its last two axes is contiguous, and each line along that axis
/// starts at a multiple of 16 bytes.
struct Operand {
  /// Whether a schedule can read an operand whose last axis but one is the contiguous one.
  enum class Order : uint8_t { AsGiven, Either };

  /// Finds `value`, reshaped to `shape`, where an argument holds it in that form. Otherwise lays it
  /// out for the workspace. It is bf16 if the target's tensor cores can take it, and else f32.
  static Operand find(const KernelBuilder &builder, mlir::Value value,
                      llvm::ArrayRef<int64_t> shape, Precision reads, Order order);
  /// Unless an argument holds it, adds the phase that writes it, rounded as `reads` says.
  void stage(KernelBuilder &builder, mlir::Value value, llvm::ArrayRef<int64_t> shape,
             Precision reads);

  /// Finds `value` where an argument holds it in that form as FP8, with the contiguous axis that
  /// `flipped` says.
  static std::optional<Operand> findFp8(const KernelBuilder &builder, mlir::Value value,
                                        llvm::ArrayRef<int64_t> shape, bool flipped);

  /// The address of the element at this position along each axis.
  llvm::Value *at(Phase &phase, llvm::ArrayRef<Index> position) const;

  Memory memory;
  /// In bytes.
  Shape strides;
  int64_t elementBytes = 4;
  /// Whether the contiguous axis is the last but one.
  bool flipped = false;
  /// As PTX spells the type of the elements, where tensor cores read them.
  llvm::StringRef format = "bf16";
  /// What it takes of the workspace; 0 if an argument holds it.
  int64_t stagedBytes = 0;
};

inline bool usesTensorCores(const Target &target, Precision reads) {
  return reads == Precision::BF16 && target.isAmpereOrLater();
}

} // namespace nc::ptx
