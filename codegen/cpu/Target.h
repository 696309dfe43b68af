// What the schedules know of a processor.
#pragma once

#include "llvm/Support/Error.h"

#include <string>
#include <vector>

namespace nc::cpu {

struct Target {
  std::string triple;
  std::string name;
  /// The features that generated code may use, as LLVM names them.
  std::vector<std::string> features;
  /// The number of threads to divide work for.
  int64_t threads = 1;

  /// f32 elements in a vector register.
  int64_t lanes = 4;
  int64_t registers = 32;
  /// The block of sums that a matmul usually keeps in registers.
  int64_t tileRows = 4;
  int64_t tileVectors = 2;
  /// Values of k in one trip of a tile's loop, a power of two. A small tile needs several to hide
  /// the loop's own instructions.
  int64_t tileSteps = 1;
  /// Values of k in a chunk of a deep matmul, and the bytes of rhs that a task holds at once.
  int64_t chunkDepth = 384;
  int64_t blockBytes = 384 << 10;
  /// The most vectors in a row of a sparse product. 64 such rows of the dense operand must stay in
  /// L1.
  int64_t sparseVectors = 8;
  /// L2, which one core has to itself.
  int64_t cacheBytes = 0;
  /// Whether bf16 matmuls read pairs of bf16, rather than f32 values that were rounded.
  bool pairsBf16 = false;
  /// Whether pairs of i16 multiply faster than f32. NEON's do not.
  bool pairsI16 = false;

  int64_t panelWidth() const { return tileVectors * lanes; }
  bool has(llvm::StringRef feature) const;

  /// Describes the processor that LLVM calls `arch`, or this machine's if `arch` is empty.
  static llvm::Expected<Target> create(llvm::StringRef arch, int64_t threads);
};

} // namespace nc::cpu
