// A record for each byte of a memory, at the cost of one for each 16 where accesses are that wide.
#pragma once

#include "test/ptxsim/machine/Fault.h"

#include <cstdint>
#include <sys/mman.h>

namespace ptxsim {

/// Zeros that take no memory until they are touched.
template <typename T> class LazyArray {
public:
  explicit LazyArray(uint64_t count) : bytes(count * sizeof(T) + 1) {
    void *pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (pages == MAP_FAILED)
      fail(Status::OutOfMemory, "the host cannot map {} bytes", bytes);
    items = static_cast<T *>(pages);
  }
  ~LazyArray() { munmap(items, bytes); }
  LazyArray(const LazyArray &) = delete;
  LazyArray &operator=(const LazyArray &) = delete;

  T &operator[](uint64_t index) const { return items[index]; }

private:
  uint64_t bytes;
  T *items;
};

/// A cell stands for 16 bytes until a narrower access splits it into cells of 4, 2 and 1. An
/// overwrite of all its bytes joins them again. `Cell` has the fields `generation` and `split`.
template <typename Cell> class Shadow {
public:
  explicit Shadow(uint64_t bytes) : lines((bytes + 15) / 16), cells(cellCount()) {}

  uint64_t cellCount() const { return lines * (1 + 4 + 8 + 16); }

  /// Calls `touch(cell, index)` on the cells of an aligned range of 1, 2, 4, 8 or 16 bytes, and
  /// `inherit(parent, from, to)` for each new cell. Cells of other generations count as blank.
  template <bool Overwrite, typename Touch, typename Inherit>
  [[gnu::always_inline]] void visit(uint32_t generation, uint64_t offset, unsigned bytes,
                                    Touch touch, Inherit inherit) {
    Cell &cell = cells[offset / 16];
    if (cell.generation != generation) {
      cell = {};
      cell.generation = generation;
    }
    if (bytes == 16 && !cell.split)
      return touch(cell, offset / 16);
    // Whole words that are already apart are as common.
    uint64_t word = indexOf<1>(offset);
    if (bytes == 4 && cell.split && !cells[word].split)
      return touch(cells[word], word);
    descend<0, Overwrite>(offset, bytes, touch, inherit);
  }

private:
  static constexpr unsigned Width[] = {16, 4, 2, 1}, Start[] = {0, 1, 5, 13};

  template <int Level> uint64_t indexOf(uint64_t offset) const {
    return lines * Start[Level] + offset / Width[Level];
  }

  template <int Level, bool Overwrite, typename Touch, typename Inherit>
  void descend(uint64_t offset, unsigned bytes, Touch &touch, Inherit &inherit) {
    uint64_t index = indexOf<Level>(offset);
    Cell &cell = cells[index];
    if (bytes == Width[Level] && !cell.split)
      return touch(cell, index);
    if constexpr (Level < 3) {
      constexpr unsigned Step = Width[Level + 1];
      uint64_t first = indexOf<Level + 1>(offset - offset % Width[Level]);
      if (!cell.split) {
        for (unsigned i = 0; i < Width[Level] / Step; ++i) {
          cells[first + i] = cell;
          inherit(cell, index, first + i);
        }
        cell.split = true;
      }
      for (unsigned done = 0; done < bytes; done += Step)
        descend<Level + 1, Overwrite>(offset + done, bytes < Step ? bytes : Step, touch, inherit);
      if (Overwrite && bytes == Width[Level])
        cell = cells[first];
    }
  }

  uint64_t lines;
  LazyArray<Cell> cells;
};

} // namespace ptxsim
