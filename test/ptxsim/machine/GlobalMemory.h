// The device's memory and pinned host memory, with the conflicts within one launch.
#pragma once

#include "test/ptxsim/machine/Kernel.h"
#include "test/ptxsim/machine/Order.h"
#include "test/ptxsim/machine/Shadow.h"

#include <map>

namespace ptxsim {

enum class Use : uint8_t { Read, ReadOnly, Write, Atomic };

/// Device addresses are not valid on the host, and allocations lie far apart.
class GlobalMemory {
public:
  uint64_t allocate(uint64_t bytes);
  /// Its address is the host's.
  uint64_t allocatePinned(uint64_t bytes);
  /// False if no allocation of that kind starts there.
  bool free(uint64_t address, bool pinned);
  uint64_t deviceBytes() const { return used; }

  static bool isDeviceAddress(uint64_t address) { return address >= DeviceBase; }
  /// Null unless the range lies within one allocation.
  char *find(uint64_t address, uint64_t bytes);

  void startLaunch(const Kernel &running) {
    kernel = &running;
    ++generation;
  }
  void startBlock(uint32_t number) { block = number; }

  /// An aligned access of 1, 2, 4, 8 or 16 bytes by a kernel. A write passes its `value`, and
  /// leaves the storing to the caller.
  char *access(const Viewer &viewer, Access access, Use use, uint64_t address, unsigned bytes,
               const void *value = nullptr);
  /// Reads or writes any number of bytes at any address.
  void transfer(const Viewer &viewer, Access access, Use use, uint64_t address, unsigned bytes,
                char *buffer);

private:
  static constexpr uint64_t DeviceBase = uint64_t{1} << 56, Spacing = uint64_t{1} << 38;

  struct Cell {
    Access writer, reader;
    uint32_t writerBlock, readerBlock, generation;
    bool split;
  };
  struct Allocation {
    explicit Allocation(uint64_t bytes) : bytes(bytes), data(bytes), shadow(bytes) {}
    uint64_t address = 0, bytes;
    LazyArray<char> data;
    Shadow<Cell> shadow;
  };

  uint64_t add(uint64_t bytes, bool pinned);
  Allocation *lookUp(uint64_t address, uint64_t bytes);
  [[noreturn]] void conflict(Use use, uint64_t address, Access earlier, uint32_t earlierBlock,
                             const char *participle) const;

  std::map<uint64_t, std::unique_ptr<Allocation>> allocations;
  Allocation *recent = nullptr;
  uint64_t used = 0, made = 0;
  const Kernel *kernel = nullptr;
  uint32_t generation = 0, block = 0;
};

} // namespace ptxsim
