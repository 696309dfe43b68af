// What the GPU schedules need to know about a device.
#pragma once

#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"

namespace nc::ptx {

/// A tile of the result that a Hopper matmul can use, by its name for --matmul-tile. In ping-pong
/// the two consumers each take whole tiles, and else half of each.
struct MatmulTile {
  llvm::StringLiteral name;
  int64_t rows, columns;
  bool pingPong;
};
inline constexpr MatmulTile MatmulTiles[] = {
    {"128x256", 128, 256, false},      {"256x128", 256, 128, false}, {"128x192", 128, 192, false},
    {"128x128-turns", 128, 128, true}, {"128x128", 128, 128, false}, {"128x64", 128, 64, false},
    {"64x128-turns", 64, 128, true}};

struct Target {
  /// `arch` is a name such as "sm_80".
  static llvm::Expected<Target> create(llvm::StringRef arch);
  /// The best target for a device of this compute capability, such as 86, under a driver such as
  /// 12040 for CUDA 12.4.
  static llvm::Expected<Target> forDevice(int capability, int driverVersion);

  /// Whether there are bf16 tensor cores and `cp.async`.
  bool isAmpereOrLater() const { return capability >= 80; }
  bool hasWgmma() const { return name == "sm_90a"; }
  /// Whether there are conversions to FP8, and tensor cores for it.
  bool hasFp8() const { return capability >= 89; }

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
  /// The tile of every Hopper matmul whose schedule states none; by default each picks its own.
  const MatmulTile *tile = nullptr;
};

} // namespace nc::ptx
