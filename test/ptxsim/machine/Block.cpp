// Runs blocks one at a time, and in each the warps in turn until all have ended.
#include "test/ptxsim/machine/Block.h"

#include <cfenv>
#include <numeric>
#include <utility>

namespace ptxsim {

void Warp::divert(Mask lanes, unsigned target) {
  if (!lanes)
    return;
  paths[0].lanes &= ~lanes;
  paths.push_back({target, lanes});
}

void Block::tryRelease(Barrier &barrier) {
  unsigned expected = barrier.expected;
  if (!expected)
    expected = std::ranges::count_if(warps, [](const Warp &warp) { return warp.living; });
  if (!barrier.arrived || static_cast<unsigned>(std::popcount(barrier.arrived)) < expected)
    return;
  forLanes(barrier.waiting, [&](unsigned index) {
    Warp &warp = warps[index];
    warp.clock.join(barrier.clock);
    warp.released = true;
    warp.votes = barrier.votes;
    warp.voters = barrier.voters;
  });
  barrier = {};
}

namespace {

constexpr uint64_t MaxJumpsPerBlock = uint64_t{1} << 28;

/// A wgmma owns its registers until the wait. Compilers copy them about in that time and leave it
/// to ptxas to merge the copies, so a plain copy passes the ownership on.
void checkWatched(Warp &warp, const Kernel &kernel) {
  const std::vector<WatchedUse> &uses = kernel.notes[warp.pc].watched;
  auto owned = [&](WatchedUse use) { return warp.watched[use.id].group > warp.wgmmaFinished; };
  if (kernel.instructions[warp.pc].role == Role::Copy && uses.size() == 2 &&
      (owned(uses[1]) || !owned(uses[0]))) {
    warp.watched[uses[0].id] = warp.watched[uses[1].id];
    return;
  }
  for (WatchedUse use : uses) {
    WatchedRegister &state = warp.watched[use.id];
    if (owned(use) && (use.written || state.accumulator))
      fail(Status::LaunchFailed, "race: {} a register, with no wgmma.wait_group since {}",
           use.written ? "writes" : "reads", kernel.describe(state.wgmmaPc));
    if (use.written) {
      state.fence = warp.wgmmaFences + 1;
      state.writePc = warp.pc;
    }
  }
}

class Runner {
public:
  Runner(const Launch &launch, GlobalMemory &global, SharedMemory &shared,
         const RunOptions &options)
      : kernel(*launch.kernel), random(options.random),
        threads(launch.block[0] * launch.block[1] * launch.block[2]),
        block{launch, kernel, global, shared,
              options.count ? launch.kernel->counts.data() : nullptr},
        order((threads + 31) / 32), fileLines(kernel.registers.size() / 16 + 1),
        files(new Line[order.size() * fileLines]) {
    block.warps.resize(order.size());
    std::iota(order.begin(), order.end(), 0);
    for (unsigned index : order) {
      Warp &warp = block.warps[index];
      warp.file = files[index * fileLines].bytes;
      std::copy(kernel.registers.begin(), kernel.registers.end(), warp.at({}));
      warp.index = index;
      for (const Kernel::SpecialUse &use : kernel.specials)
        for (unsigned lane = 0; lane < 32; ++lane)
          warp.at(use.place)[lane] = special(use, index * 32 + lane);
    }
  }

  void run(uint64_t number) {
    start(number);
    try {
      while (std::ranges::any_of(block.warps, &Warp::living)) {
        block.progressed = false;
        if (random)
          random->shuffle(order);
        for (unsigned index : order)
          runWarp(*(running = &block.warps[index]));
        running = nullptr;
        if (!block.progressed)
          deadlock();
      }
      checkNothingPending();
    } catch (const Fault &fault) {
      fail(fault.status, "kernel {}, block ({}, {}, {}){}: {}", kernel.name, position[0],
           position[1], position[2],
           running ? fmt::format(", warp {}, {}", running->index, kernel.describe(running->pc))
                   : "",
           fault.what());
    }
  }

private:
  struct alignas(64) Line {
    char bytes[64];
  };

  static Dim3 unflatten(uint64_t number, Dim3 size) {
    return {static_cast<unsigned>(number % size[0]),
            static_cast<unsigned>(number / size[0] % size[1]),
            static_cast<unsigned>(number / size[0] / size[1])};
  }

  uint32_t special(const Kernel::SpecialUse &use, unsigned thread) const {
    Mask self = 1u << thread % 32;
    switch (use.which) {
    case Special::Thread:
      return unflatten(thread, block.launch.block)[use.axis];
    case Special::BlockSize:
      return block.launch.block[use.axis];
    case Special::Block:
      return position[use.axis];
    case Special::GridSize:
      return block.launch.grid[use.axis];
    case Special::Lane:
      return thread % 32;
    case Special::Warp:
      return thread / 32;
    case Special::LaneMask:
      // The axis has a bit each for the lanes below, at and above this one.
      return (use.axis & 1 ? self - 1 : 0) | (use.axis & 2 ? self : 0) |
             (use.axis & 4 ? ~(self | (self - 1)) : 0);
    case Special::Dynamic:
      break;
    }
    return block.launch.dynamicSharedBytes;
  }

  void start(uint64_t number) {
    position = unflatten(number, block.launch.grid);
    jumps = 0;
    block.global.startBlock(number);
    block.shared.startBlock(kernel, kernel.staticSharedBytes + block.launch.dynamicSharedBytes);
    block.local.assign(size_t{threads} * kernel.localBytes, -1);
    for (Barrier &barrier : block.barriers)
      if (barrier.arrived)
        barrier = {};
    block.mbarriers.clear();
    block.acquiredMaps.clear();
    block.bulkAgents = block.spareRegisters = 0;
    for (Warp &warp : block.warps) {
      Mask living = AllLanes >> (32 - std::min(32u, threads - warp.index * 32));
      warp = Warp{&block, warp.file, warp.index, 0, living, {{0, living}}};
      warp.watched.resize(kernel.watchedRegisters);
      warp.registers = kernel.registersPerThread;
      for (const Kernel::SpecialUse &use : kernel.specials)
        if (use.which == Special::Block)
          std::fill_n(warp.at(use.place), 32, position[use.axis]);
    }
  }

  /// Joins paths that have met, and puts the one to run first. False if all are stalled.
  bool choosePath(Warp &warp) const {
    std::vector<Path> &paths = warp.paths;
    for (size_t i = 0; i < paths.size(); ++i)
      for (size_t j = 0; j < i; ++j)
        if (paths[j].pc == paths[i].pc && paths[i].lanes) {
          paths[j].lanes |= std::exchange(paths[i].lanes, 0);
          paths[j].stalled = false;
        }
    std::erase_if(paths, [](const Path &path) { return !path.lanes; });
    auto key = [&](Path path) {
      return std::pair(path.stalled, kernel.instructions[path.pc].rank);
    };
    for (Path &path : paths)
      if (key(path) < key(paths[0]))
        std::swap(path, paths[0]);
    return !paths.empty() && !paths[0].stalled;
  }

  /// Runs the first path until it stalls, jumps or reaches the rank of another.
  Flow runPath(Warp &warp) {
    const Instruction *instructions = kernel.instructions.data();
    uint32_t meeting = ~0u;
    for (size_t i = 1; i < warp.paths.size(); ++i)
      if (uint32_t rank = instructions[warp.paths[i].pc].rank;
          rank > instructions[warp.paths[0].pc].rank)
        meeting = std::min(meeting, rank);
    const Mask present = warp.paths[0].lanes;
    Counts *counts = block.counts;
    unsigned first = warp.paths[0].pc, pc = first;
    Flow flow = Flow::Next;
    for (; instructions[pc].rank < meeting; ++pc) {
      const Instruction &instruction = instructions[pc];
      Mask lanes = instruction.guard ? present & warp.predicate(instruction.guard) : present;
      if (!lanes)
        continue;
      warp.pc = pc;
      if (instruction.aligned && lanes != warp.living) [[unlikely]] {
        if (lanes != present)
          fail(Status::IllegalInstruction, "divergence: only lanes {:#010x} execute it", lanes);
        flow = Flow::Stall;
        break;
      }
      if (instruction.watched) [[unlikely]]
        checkWatched(warp, kernel);
      flow = instruction.action->run(warp, lanes);
      if (counts && flow != Flow::Stall)
        ++counts[pc].executions;
      if (flow != Flow::Next)
        break;
    }
    warp.paths[0].pc = pc + (flow == Flow::Moved && pc + 1 < kernel.instructions.size());
    warp.paths[0].stalled = flow == Flow::Stall;
    block.progressed |= pc != first || flow != Flow::Stall;
    return flow;
  }

  void runWarp(Warp &warp) {
    for (Path &path : warp.paths)
      path.stalled = false;
    // Even without a seed a turn ends, in case the warp is polling for another's work.
    uint64_t turn = random ? 1 + random->below(16) : 4096;
    while (choosePath(warp) && turn) {
      if (runPath(warp) != Flow::Moved)
        continue;
      --turn;
      if (++jumps > MaxJumpsPerBlock)
        fail(Status::LaunchTimeout, "still running after {} jumps", MaxJumpsPerBlock);
    }
  }

  [[noreturn]] void deadlock() const {
    std::map<unsigned, std::string> waiting;
    bool diverged = false;
    for (const Warp &warp : block.warps)
      for (const Path &path : warp.paths) {
        waiting[path.pc] += fmt::format(" {}", warp.index);
        if (path.lanes != warp.living)
          waiting[path.pc] += fmt::format(" (lanes {:#010x})", path.lanes);
        diverged |= path.lanes != warp.living;
      }
    std::string message = diverged ? "deadlock, with divergence" : "deadlock";
    for (auto &[pc, warps] : waiting)
      message += fmt::format("; waiting at {}: warp{}", kernel.describe(pc), warps);
    throw Fault(Status::LaunchFailed, message);
  }

  /// The next block gets this shared memory, so no bulk copy may still be using it.
  void checkNothingPending() const {
    auto refuse = [&](unsigned pc) {
      fail(Status::LaunchFailed, "race: the block ends with no wait for {}", kernel.describe(pc));
    };
    for (const Warp &warp : block.warps)
      if (!warp.bulkStores.empty())
        refuse(warp.bulkStores.front().pc);
    for (auto &[address, barrier] : block.mbarriers)
      if (barrier.lastCopy.epoch > barrier.observed)
        refuse(barrier.lastCopy.pc);
  }

  const Kernel &kernel;
  Random *random;
  unsigned threads;
  Block block;
  std::vector<unsigned> order;
  size_t fileLines;
  std::unique_ptr<Line[]> files;
  Dim3 position{};
  Warp *running = nullptr;
  uint64_t jumps = 0;
};

/// The caller may be flushing subnormals or rounding another way.
class DefaultFloatEnvironment {
public:
  DefaultFloatEnvironment() {
    std::fegetenv(&saved);
    std::fesetenv(FE_DFL_ENV);
  }
  ~DefaultFloatEnvironment() { std::fesetenv(&saved); }

private:
  std::fenv_t saved;
};

} // namespace

void runLaunch(const Launch &launch, GlobalMemory &global, SharedMemory &shared,
               const RunOptions &options) {
  DefaultFloatEnvironment environment;
  Kernel &kernel = *launch.kernel;
  uint64_t blocks = uint64_t{launch.grid[0]} * launch.grid[1] * launch.grid[2];
  uint64_t limit = std::min(blocks, options.maxBlocks);
  if (options.count) {
    kernel.counts.resize(kernel.instructions.size());
    ++kernel.launches;
    kernel.blocks += limit;
  }
  // Any stride that shares no factor with the count visits every block once.
  uint64_t number = 0, stride = 1;
  if (options.random) {
    number = options.random->below(blocks);
    do
      stride = 1 + options.random->below(blocks);
    while (std::gcd(stride, blocks) != 1);
  }
  global.startLaunch(kernel);
  Runner runner(launch, global, shared, options);
  for (uint64_t i = 0; i < limit; ++i, number = (number + stride) % blocks)
    runner.run(number);
}

} // namespace ptxsim
