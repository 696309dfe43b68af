// What the GPU schedules need to know about a device.
#pragma once

#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"

namespace nc::ptx {

struct Target {
  /// `arch` is a name such as "sm_80".
  static llvm::Expected<Target> create(llvm::StringRef arch);
  /// The best target for a device of this compute capability, such as 86.
  static llvm::Expected<Target> forCapability(int capability);

  /// Whether there are bf16 tensor cores and `cp.async`.
  bool isAmpereOrLater() const { return capability >= 80; }

  llvm::StringRef name;
  int capability;
  /// The oldest version of PTX that will do, so that old drivers can run the code.
  int ptxVersion;
  /// The most shared memory that one block can have.
  int64_t sharedBytes;
  /// Of the family's common data-centre or desktop part. Sums are split by these and not by the
  /// device at hand, so an artifact adds in the same order everywhere.
  int64_t multiprocessors;
  int64_t memoryBytes;
};

} // namespace nc::ptx
