// Matrix products of a warpgroup, on `wgmma`.
//
// They run in the background and own their registers until a wait. LLVM would feel free to copy
// such a register, and ptxas answers a copy by running the products one at a time. So these
// registers have names of their own in the PTX, which LLVM never sees.
#pragma once

#include "codegen/ptx/common/WarpProduct.h"
#include "codegen/ptx/sm90/Pipeline.h"

namespace nc::ptx::sm90 {

/// A factor in shared memory. Its lines are the product's rows, or its columns.
struct SharedFactor {
  Tile tile;
  /// The first line; a multiple of 64.
  Int first;
  /// Whether the lines are the tile's columns.
  bool flipped = false;
  /// As PTX spells the type of the elements. FP8 cannot be flipped.
  llvm::StringRef format = "bf16";

  int64_t depth() const { return flipped ? tile.rows : tile.columns; }
};

/// Registers with one name, numbered from 0.
class NamedRegisters {
public:
  NamedRegisters(GpuCode &code, llvm::StringRef name, llvm::StringRef type, int64_t count);
  /// "{%name0, ...}"
  std::string list(int64_t first, int64_t count) const;
  std::string at(int64_t number) const { return name + std::to_string(number); }

protected:
  GpuCode &code;
  std::string name;
};

/// A left factor of 64 rows, as bf16 in registers.
class RegisterFactor : public NamedRegisters {
public:
  RegisterFactor(GpuCode &code, llvm::StringRef name, int64_t depth)
      : NamedRegisters(code, name, "b32", depth / 4), depth(depth) {}
  void set(const Fragment &values) const;

  const int64_t depth;
};

/// The sums of 64 rows. Each warp has 16 of them, laid out as a `Fragment`.
class Sums : public NamedRegisters {
public:
  Sums(GpuCode &code, llvm::StringRef name, int64_t columns)
      : NamedRegisters(code, name, "f32", columns / 2), columns(columns) {}

  /// Starts sums += a * b, or sums = a * b where `keep` is false.
  void add(const SharedFactor &a, const SharedFactor &b, llvm::Value *keep) const;
  void add(const RegisterFactor &a, const SharedFactor &b) const;

  // These need the products to have ended.

  void zero() const;
  void add(const Sums &other) const;
  Fragment read() const;
  /// One factor for each of the thread's two rows.
  void scale(llvm::ArrayRef<llvm::Value *> factors) const;
  /// Stores the thread's own columns `column` and `column + 1`.
  void storePair(Int address, int64_t row, int64_t column) const;

  const int64_t columns;

private:
  static int64_t numberOf(int64_t row, int64_t column) {
    return column / 2 * 4 + row * 2 + column % 2;
  }
  std::string opcode() const;
};

/// Must stand between a change to their registers and the next products.
inline void beginProducts(GpuCode &code) { code.instruction("wgmma.fence.sync.aligned;"); }
/// Closes a group of products.
inline void commitProducts(GpuCode &code) { code.instruction("wgmma.commit_group.sync.aligned;"); }
/// Waits for all but the last `groups` groups.
inline void awaitProducts(GpuCode &code, int64_t groups) {
  code.instruction("wgmma.wait_group.sync.aligned " + llvm::Twine(groups) + ";");
}

} // namespace nc::ptx::sm90
