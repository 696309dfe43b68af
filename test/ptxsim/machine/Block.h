// The state of the one block that is running, and of its warps.
#pragma once

#include "test/ptxsim/machine/GlobalMemory.h"
#include "test/ptxsim/machine/SharedMemory.h"

#include <deque>
#include <optional>

namespace ptxsim {

struct Block;

template <typename T> using Lane = std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>;
template <typename T> using Lanes = std::array<T, 32>;

template <typename F> void forLanes(Mask lanes, F body) {
  for (; lanes; lanes &= lanes - 1)
    body(static_cast<unsigned>(std::countr_zero(lanes)));
}

/// Lanes that are at the same instruction.
struct Path {
  unsigned pc;
  Mask lanes;
  bool stalled = false;
};

/// One cp.async of a warp.
struct PendingCopy {
  Mask lanes;
  unsigned pc, bytes;
  Lanes<uint32_t> address, group;
};

struct PendingBulkStore {
  unsigned pc, lane;
  uint32_t group, epoch;
  bool done = false;
};

struct WatchedRegister {
  /// The commit group of the last wgmma that used it.
  uint32_t group = 0, wgmmaPc = 0;
  /// The first wgmma.fence that follows its last ordinary write.
  uint32_t fence = 0, writePc = 0;
  bool accumulator = false;
};

struct Warp {
  template <typename T = uint32_t> Lane<T> *at(Reg reg) const {
    return reinterpret_cast<Lane<T> *>(file + reg.offset);
  }
  /// Zero-extended from 32 or 64 bits.
  uint64_t value(Reg reg, unsigned lane) const {
    return reg.bits == 64 ? at<uint64_t>(reg)[lane] : at(reg)[lane];
  }
  void setValue(Reg reg, unsigned lane, uint64_t bits) const {
    if (reg.bits == 64)
      at<uint64_t>(reg)[lane] = bits;
    else if (reg)
      at(reg)[lane] = bits;
  }
  Mask predicate(Reg reg) const { return reg.negated ? ~*at(reg) : *at(reg); }
  void setPredicate(Reg reg, Mask lanes, Mask bits) const {
    if (reg)
      *at(reg) = (*at(reg) & ~lanes) | (bits & lanes);
  }

  Viewer viewer(unsigned lane) const { return {clock, index, lane}; }
  Access access(unsigned lane) const { return {epoch, index, lane, pc}; }
  /// Hands what this warp has done and knows to whoever joins `to`.
  void release(Clock &to) {
    to.join(clock);
    to[index] = epoch++;
  }
  /// Sends some lanes of the running path elsewhere.
  void divert(Mask lanes, unsigned target);
  /// Null unless the launch counts.
  Counts *counts() const;

  Block *block = nullptr;
  char *file = nullptr;
  unsigned index = 0, pc = 0;
  Mask living = 0;
  /// The first is running.
  std::vector<Path> paths;
  uint32_t epoch = 1;
  Clock clock{};

  /// It has arrived at a barrier or a wgmma, and the others have come too.
  bool arrived = false, released = false;
  /// How many threads passed true to the last barrier, and how many took part.
  unsigned votes = 0, voters = 0;

  std::deque<PendingCopy> copies;
  Lanes<uint32_t> copyGroups{}, bulkGroups{};
  std::deque<PendingBulkStore> bulkStores;
  unsigned bulkAgent = 0;
  uint32_t bulkEpoch = 0;

  std::vector<WatchedRegister> watched;
  uint32_t wgmmaFences = 0, wgmmaCommitted = 0, wgmmaFinished = 0;
  unsigned registers = 0;
};

struct Barrier {
  /// In warps; 0 expects all that are living.
  unsigned expected = 0;
  uint32_t arrived = 0, waiting = 0;
  unsigned votes = 0, voters = 0;
  Clock clock{};
};

struct Mbarrier {
  unsigned agent = 0, initPc = 0;
  bool valid = false;
  int64_t expected = 0, pending = 0, bytes = 0;
  uint32_t phase = 0;
  /// Goes on counting when the barrier is made anew.
  uint32_t epoch = 1;
  /// The last copy that signalled it, and the last epoch that a warp saw end.
  Access lastCopy{};
  uint32_t observed = 0;
  Clock gathering{}, completed{};
};

struct Launch {
  std::shared_ptr<Kernel> kernel;
  Dim3 grid, block;
  uint32_t dynamicSharedBytes = 0;
  std::string parameters;
};

struct Block {
  /// Lets the waiting warps go if all that are expected have come.
  void tryRelease(Barrier &barrier);

  const Launch &launch;
  const Kernel &kernel;
  GlobalMemory &global;
  SharedMemory &shared;
  Counts *counts;
  std::vector<char> local;
  std::vector<Warp> warps;
  std::array<Barrier, 16> barriers;
  std::map<uint64_t, Mbarrier> mbarriers;
  /// The fences that acquired a tensor map in global memory, by its address.
  std::multimap<uint64_t, Access> acquiredMaps;
  unsigned bulkAgents = 0;
  /// For each thread of a warp, summed over warps: what setmaxnreg has given back.
  unsigned spareRegisters = 0;
  /// Something has happened that may end another warp's stall.
  bool progressed = false;
};

inline Counts *Warp::counts() const { return block->counts ? block->counts + pc : nullptr; }

/// The same sequence on every host, which the standard's shuffle does not promise.
class Random {
public:
  explicit Random(uint64_t seed = 0) : state(seed) {}
  uint64_t below(uint64_t limit) {
    state = state * 6364136223846793005 + 1442695040888963407;
    return (state >> 33) % limit;
  }
  template <typename T> void shuffle(std::vector<T> &items) {
    for (size_t i = items.size(); i > 1; --i)
      std::swap(items[i - 1], items[below(i)]);
  }

private:
  uint64_t state;
};

struct RunOptions {
  /// Null runs blocks and warps in order.
  Random *random = nullptr;
  bool count = false;
  uint64_t maxBlocks = ~uint64_t{0};
};

/// Throws a Fault that says where the kernel went wrong.
void runLaunch(const Launch &launch, GlobalMemory &global, SharedMemory &shared,
               const RunOptions &options);

} // namespace ptxsim
