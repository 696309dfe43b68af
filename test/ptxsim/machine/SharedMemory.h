// A block's shared memory, which knows each byte's last writer and its readers since.
#pragma once

#include "test/ptxsim/machine/Kernel.h"
#include "test/ptxsim/machine/Order.h"
#include "test/ptxsim/machine/Shadow.h"

#include <bit>
#include <cstring>

namespace ptxsim {

/// Accesses are of 1, 2, 4, 8 or 16 bytes. `access` is what gets recorded, and `viewer` is whose
/// knowledge counts; they differ for asynchronous work.
class SharedMemory {
public:
  static constexpr uint32_t Capacity = 228 * 1024;

  /// Forgets everything.
  void startBlock(const Kernel &running, uint32_t bytes) {
    kernel = &running;
    size = bytes;
    ++generation;
  }

  /// `Async` is for wgmma and bulk copies, which see plain stores only after a proxy fence.
  template <bool Async = false>
  const char *read(const Viewer &viewer, Access access, uint64_t address, unsigned bytes) {
    uint64_t offset = locate(address, bytes);
    Access *mine = &reads[access.agent * shadow.cellCount()];
    uint64_t bit = uint64_t{1} << access.agent;
    visit<false>(offset, bytes, [&](Cell &cell, uint64_t index) __attribute__((always_inline)) {
      Access writer = cell.writer;
      if (!writer.epoch || !viewer.follows(writer)) [[unlikely]]
        conflict("reads", address, writer, "written");
      if (Async && writer.agent < FirstWgmmaAgent &&
          writer.epoch > viewer.clock[FirstFence + writer.agent])
        requireNoFence(address, writer);
      Access record = access;
      if (!Async && (cell.readers & bit) && !viewer.follows(mine[index]))
        record.lane = SeveralLanes;
      mine[index] = record;
      cell.readers |= bit;
    });
    return &data[offset];
  }

  void write(const Viewer &viewer, Access access, uint64_t address, unsigned bytes,
             const void *value);
  /// For an atomic operation, which conflicts with everything but its like.
  char *update(const Viewer &viewer, Access access, uint64_t address, unsigned bytes);
  /// Replaces the record of a cp.async that is now known to be over.
  void complete(Access access, uint64_t address, unsigned bytes);
  Access lastWriter(uint64_t address);

private:
  struct Cell {
    Access writer;
    /// One bit for each agent that has an entry in `reads`.
    uint64_t readers;
    uint32_t generation;
    bool split;
  };

  uint64_t locate(uint64_t address, unsigned bytes) const {
    uint64_t offset = address - SharedBase;
    if (offset >= size || offset + bytes > size || (offset & (bytes - 1))) [[unlikely]]
      badAddress(address, bytes);
    return offset;
  }

  template <bool Overwrite, typename Touch>
  [[gnu::always_inline]] void visit(uint64_t offset, unsigned bytes, Touch touch) {
    shadow.visit<Overwrite>(
        generation, offset, bytes, touch, [this](const Cell &cell, uint64_t from, uint64_t to) {
          for (uint64_t left = cell.readers; left; left &= left - 1) {
            Access *theirs = &reads[std::countr_zero(left) * shadow.cellCount()];
            theirs[to] = theirs[from];
          }
        });
  }

  void checkReaders(const Viewer &viewer, const Cell &cell, uint64_t index, uint64_t address) const;
  void requireNoFence(uint64_t address, Access writer) const;
  [[noreturn]] void badAddress(uint64_t address, unsigned bytes) const;
  [[noreturn]] void conflict(const char *verb, uint64_t address, Access earlier,
                             const char *participle) const;

  const Kernel *kernel = nullptr;
  uint32_t size = 0, generation = 0;
  LazyArray<char> data{Capacity};
  Shadow<Cell> shadow{Capacity};
  LazyArray<Access> reads{ReadingAgents * shadow.cellCount()};
};

/// Such as "warp 3, lane 7".
std::string describeAgent(Access access);

} // namespace ptxsim
