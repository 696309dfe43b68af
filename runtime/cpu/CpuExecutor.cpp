// Replays an entry's launches on CPU threads.
#include "runtime/Executor.h"
#include "runtime/Machine.h"
#include "runtime/NanFinder.h"
#include "runtime/Profile.h"
#include "runtime/cpu/SharedObject.h"
#include "runtime/cpu/ThreadPool.h"
#include "runtime/cpu/Waves.h"
#include "runtime/format/ArtifactFile.h"
#include "runtime/format/KernelAbi.h"
#include "runtime/ranks/HostExchanges.h"
#include "runtime/support/Clock.h"
#include "runtime/support/Pages.h"

#include <algorithm>
#include <cstring>
#include <unordered_map>

namespace nc {
namespace {

/// Tasks are claimed in runs once there are more than this many for each thread.
constexpr int64_t ClaimsPerThread = 64;
/// Totals are zeroed and summed in pieces that stay in the first-level cache.
constexpr uint64_t PieceBytes = 16384;

/// What an entry needs beyond its ports.
struct Needs {
  uint64_t arena = 0;
  uint64_t scratch = 0;
  uint64_t workspace = 0;
  /// For launches in teams that run side by side, of which there are at most `teams`.
  uint64_t teamWorkspace = 0;
  uint64_t teams = 1;
  size_t buffers = 0;
  size_t ports = 0;
  size_t depth = 0;

  void add(const Artifact &artifact, const StepList &block, size_t level = 0, uint64_t outer = 1) {
    arena = std::max(arena, block.frameBytes);
    depth = std::max(depth, level);
    teams = std::max(teams, outer);
    for (const Step &step : block.steps) {
      if (const auto *loop = std::get_if<Loop>(&step)) {
        ports = std::max(ports, loop->ports.size());
        add(artifact, loop->body, level + 1, std::min<uint64_t>(outer * loop->teams, MaxThreads));
        continue;
      }
      if (std::holds_alternative<Collective>(step))
        continue;
      const auto &launch = std::get<Launch>(step);
      const Kernel &kernel = artifact.kernels[launch.kernel];
      buffers = std::max(buffers, launch.buffers.size());
      scratch = std::max(scratch, kernel.scratchBytes);
      workspace = std::max(workspace, kernel.workspaceBytes);
      if (outer > 1)
        teamWorkspace = std::max(teamWorkspace, kernel.workspaceBytes);
    }
  }

  uint64_t bytes(uint64_t threads) const {
    return arena + workspace + threads * scratch + (std::min(threads, teams) - 1) * teamWorkspace;
  }
};

/// The threads that run one block. The pool's threads have one slot each, and a team owns a range
/// of slots, with the workspace and tables of the first. Which thread fills a slot varies.
struct Team {
  Crew *crew;
  int slot;
  int size;
  /// The thread that walks the steps.
  int leader;
};

/// The memory that a block's buffers refer to.
struct Scope {
  void *const *ports;
  char *frame;
  size_t depth;
};

struct Piece {
  uint32_t port;
  uint32_t bytes;
  uint64_t offset;
};

struct Totals {
  std::vector<Piece> pieces;
  uint64_t bytes = 0;
};

void addFloats(float *__restrict sum, const float *__restrict part, size_t count) {
  for (size_t i = 0; i < count; ++i)
    sum[i] += part[i];
}

class CpuExecutor final : public Executor {
public:
  CpuExecutor(const Artifact &artifact, const CpuOptions &options)
      : artifact(artifact), options(options), constants(artifact.constants.size()),
        pool(static_cast<int>(options.threads > 0 ? options.threads : defaultThreadCount())) {
    std::memcpy(constants.data(), artifact.constants.data(), artifact.constants.size());
    for (const Kernel &kernel : artifact.kernels) {
      firstPhase.push_back(phases.size());
      for (const KernelPhase &phase : kernel.phases) {
        if (!code)
          code.emplace(artifact.code);
        phases.push_back(reinterpret_cast<NcKernelPhase>(code->lookUp(phase.symbol)));
      }
    }
    if (options.profile)
      options.profile->attach(artifact, pool.size());
    if (options.findNan)
      nanFinder.emplace(artifact);
    if (options.peers)
      exchanges.emplace(*options.peers);
  }

  uint64_t bytesToPrepare(const Entry &entry) const override {
    Needs grown = needs;
    grown.add(artifact, entry.body);
    return grown.bytes(pool.size()) - needs.bytes(pool.size()) +
           HostExchanges::bytesFor(artifact, entry.body);
  }

  void prepare(const Entry &entry) override {
    Needs grown = needs;
    grown.add(artifact, entry.body);
    uint64_t threads = pool.size();
    // Each part starts on its own page, so a slot that is never used is never resident.
    auto grow = [](Pages &pages, uint64_t bytes) {
      if (!pages.data() || pages.size() < bytes)
        pages = Pages(bytes);
    };
    grow(arena, staggered(grown.arena) + staggered(grown.workspace));
    grow(scratch, threads * staggered(grown.scratch));
    teamWorkspaces.resize(threads - 1);
    for (Pages &workspace : teamWorkspaces)
      grow(workspace, grown.teamWorkspace);
    needs = grown;

    // The padding keeps the tables of different threads on different cache lines.
    tableSize = std::max(needs.buffers, needs.ports) + 16;
    tables.resize((needs.depth + 1) * threads * tableSize);
    crews = std::make_unique<Crew[]>(needs.depth * threads);
    listTotals(entry.body);

    std::vector<Wave> &found = waves[&entry];
    if (pool.size() > 1 && !nanFinder)
      found = findWaves(artifact, entry, pool.size());
    for (const Wave &wave : found)
      if (wave.ends.size() > waveTimes.size())
        waveTimes = std::vector<std::atomic<int64_t>>(wave.ends.size());
    waveTables.resize(waveTimes.size() * tableSize);
  }

  void run(const Entry &entry, std::span<void *const> ports) override {
    FlushDenormals flush;
    if (options.poisonArena)
      poison();
    if (nanFinder)
      nanFinder->beginRun(entry, ports);
    int64_t begin = options.profile ? nanoseconds() : 0;
    Scope scope{ports.data(), arena.data(), 0};
    Team everyone{&pool.crew(), 0, pool.size(), 0};
    std::span<const Step> steps = entry.body.steps;
    size_t done = 0;
    for (const Wave &wave : waves.at(&entry)) {
      runBlock(steps.subspan(done, wave.first - done), scope, everyone);
      runWave(wave, steps.subspan(wave.first, wave.ends.size()), scope);
      done = wave.first + wave.ends.size();
    }
    runBlock(steps.subspan(done), scope, everyone);
    if (options.profile)
      options.profile->addRun(nanoseconds() - begin);
    if (nanFinder)
      nanFinder->endRun(entry, ports);
  }

  void rest() override { pool.crew().rest(); }

private:
  void listTotals(const StepList &block) {
    for (const Step &step : block.steps) {
      const auto *loop = std::get_if<Loop>(&step);
      if (!loop)
        continue;
      Totals list;
      for (uint32_t port = 0; port < loop->ports.size(); ++port) {
        uint64_t bytes = loop->ports[port].totalOffset ? loop->ports[port].buffer.bytes : 0;
        for (uint64_t offset = 0; offset < bytes; offset += PieceBytes)
          list.pieces.push_back(
              {port, static_cast<uint32_t>(std::min(PieceBytes, bytes - offset)), offset});
        list.bytes += bytes;
      }
      totals[loop] = std::move(list);
      listTotals(loop->body);
    }
  }

  /// All ones is NaN in f32 and in bf16.
  void poison() {
    for (Pages *pages : {&arena, &scratch})
      std::memset(pages->data(), 0xFF, pages->size());
    for (Pages &workspace : teamWorkspaces)
      std::memset(workspace.data(), 0xFF, workspace.size());
  }

  char *resolve(const BufferRef &buffer, const Scope &scope) const {
    if (buffer.space == BufferRef::Space::Port)
      return static_cast<char *>(scope.ports[buffer.port]) + buffer.offset;
    return (buffer.space == BufferRef::Space::Frame ? scope.frame : constants.data()) +
           buffer.offset;
  }

  /// Level 0 holds a launch's buffers, and level d the ports of a loop body at depth d.
  void **table(size_t level, int slot) { return &tables[(level * pool.size() + slot) * tableSize]; }

  /// Calls `work(task, thread)` for each task, and returns when all are done.
  template <typename Work>
  void share(const Team &team, int64_t tasks, uint32_t activity, uint64_t bytes, const Work &work) {
    Profile *profile = options.profile;
    auto runRange = [&](int64_t first, int64_t last, int thread) {
      int64_t begin = profile ? nanoseconds() : 0;
      for (int64_t task = first; task < last; ++task)
        work(task, thread);
      if (profile)
        profile->addWork(thread, activity, begin, nanoseconds());
    };
    int64_t begin = profile ? nanoseconds() : 0;
    if (team.size == 1 || tasks <= 1) {
      runRange(0, tasks, team.leader);
    } else {
      int64_t claims = std::min(tasks, ClaimsPerThread * team.size);
      int64_t run = (tasks + claims - 1) / claims;
      team.crew->run((tasks + run - 1) / run, team.leader, [&](int64_t claim, int thread) {
        runRange(claim * run, std::min(tasks, (claim + 1) * run), thread);
      });
    }
    if (profile)
      profile->addJob(team.leader, activity, (nanoseconds() - begin) * team.size, bytes);
  }

  void runWave(const Wave &wave, std::span<const Step> steps, const Scope &scope) {
    auto launchAt = [&](size_t index) -> const Launch & { return std::get<Launch>(steps[index]); };
    for (size_t index = 0; index < steps.size(); ++index)
      for (size_t i = 0; i < launchAt(index).buffers.size(); ++i)
        waveTables[index * tableSize + i] = resolve(launchAt(index).buffers[i], scope);
    Profile *profile = options.profile;
    int64_t start = profile ? nanoseconds() : 0;
    pool.crew().run(wave.ends.back(), 0, [&](int64_t task, int thread) {
      size_t index = std::ranges::upper_bound(wave.ends, task) - wave.ends.begin();
      uint32_t phase = firstPhase[launchAt(index).kernel];
      int64_t begin = profile ? nanoseconds() : 0;
      phases[phase](&waveTables[index * tableSize], task - (index ? wave.ends[index - 1] : 0),
                    scratch.data() + thread * staggered(needs.scratch), nullptr);
      if (profile) {
        int64_t end = nanoseconds();
        profile->addWork(thread, Profile::FirstPhase + phase, begin, end);
        waveTimes[index] += end - begin;
      }
    });
    if (!profile)
      return;
    // The launches share the time in which threads had no task.
    int64_t waited = (nanoseconds() - start) * pool.size();
    for (size_t index = 0; index < steps.size(); ++index)
      waited -= waveTimes[index];
    for (size_t index = 0; index < steps.size(); ++index)
      profile->addJob(0, Profile::FirstPhase + firstPhase[launchAt(index).kernel],
                      waveTimes[index].exchange(0) + waited / std::ssize(steps), 0);
  }

  void runBlock(std::span<const Step> steps, const Scope &scope, const Team &team) {
    for (const Step &step : steps) {
      if (const auto *launch = std::get_if<Launch>(&step))
        runLaunch(*launch, scope, team);
      else if (const auto *loop = std::get_if<Loop>(&step))
        runLoop(*loop, scope, team);
      else
        share(team, 1, Profile::Exchanges, 0, [&](int64_t, int) {
          exchanges->run(std::get<Collective>(step),
                         [&](const BufferRef &buffer) { return resolve(buffer, scope); });
        });
      if (exchanges && scope.depth == 0)
        exchanges->poll();
    }
  }

  void runLaunch(const Launch &launch, const Scope &scope, const Team &team) {
    void **buffers = table(0, team.slot);
    for (size_t i = 0; i < launch.buffers.size(); ++i)
      buffers[i] = resolve(launch.buffers[i], scope);
    char *workspace = team.slot == 0 ? arena.data() + staggered(needs.arena)
                                     : teamWorkspaces[team.slot - 1].data();
    char *scratchStart = scratch.data();
    uint64_t scratchStride = staggered(needs.scratch);
    if (nanFinder)
      nanFinder->beforeLaunch(launch, buffers);
    uint32_t index = firstPhase[launch.kernel];
    for (const KernelPhase &phase : artifact.kernels[launch.kernel].phases) {
      NcKernelPhase function = phases[index];
      share(team, phase.tasks, Profile::FirstPhase + index++, 0, [=](int64_t task, int thread) {
        function(buffers, task, scratchStart + thread * scratchStride, workspace);
      });
    }
    if (nanFinder)
      nanFinder->afterLaunch(launch, buffers);
  }

  static char *areaOf(const Loop &loop, const Scope &scope, int64_t index) {
    return scope.frame + loop.areaOffset + index * loop.areaBytes;
  }

  /// The port's whole buffer, or for a total, team `index`'s copy.
  char *portOf(const Loop &loop, const Scope &scope, int64_t index, size_t number) const {
    const LoopPort &port = loop.ports[number];
    return port.totalOffset && index > 0 ? areaOf(loop, scope, index) + *port.totalOffset
                                         : resolve(port.buffer, scope);
  }

  /// Runs the trips of the loop's team `index`.
  void runTrips(const Loop &loop, const Scope &scope, int64_t index, const Team &team) {
    const Totals &list = totals.find(&loop)->second;
    if (!list.pieces.empty())
      share(team, std::ssize(list.pieces), Profile::ZeroTotals, list.bytes, [&](int64_t task, int) {
        const Piece &piece = list.pieces[task];
        std::memset(portOf(loop, scope, index, piece.port) + piece.offset, 0, piece.bytes);
      });
    void **ports = table(scope.depth + 1, team.slot);
    Scope inner{ports, areaOf(loop, scope, index), scope.depth + 1};
    for (int64_t trip = index * loop.trips / loop.teams;
         trip < (index + 1) * loop.trips / loop.teams; ++trip) {
      for (size_t i = 0; i < loop.ports.size(); ++i)
        ports[i] = portOf(loop, scope, index, i) + trip * loop.ports[i].stride;
      // The search for a NaN would trip over what a skipped trip leaves unwritten.
      if (!loop.skippable || nanFinder || *static_cast<const int32_t *>(ports[0]) != 0)
        runBlock(loop.body.steps, inner, team);
    }
  }

  /// With no more threads than teams, each thread runs one team after another, alone.
  void runTeamsAlone(const Loop &loop, const Scope &scope, const Team &team) {
    std::atomic<int64_t> next{0};
    team.crew->run(team.size, team.leader, [&](int member, int thread) {
      for (int64_t index = next++; index < loop.teams; index = next++)
        runTrips(loop, scope, index, {nullptr, team.slot + member, 1, thread});
    });
  }

  /// With more, the first to come lead a team each and the others help. Roles are handed out in
  /// order, so a helper's leader is always at work already.
  void runTeamsWithHelpers(const Loop &loop, const Scope &scope, const Team &team) {
    auto teams = static_cast<int>(loop.teams);
    auto partOf = [&](int index, int thread) {
      int extra = team.size % teams;
      int slot = team.slot + index * (team.size / teams) + std::min(index, extra);
      return Team{&crews[scope.depth * pool.size() + slot], slot,
                  team.size / teams + (index < extra), thread};
    };
    for (int index = 0; index < teams; ++index)
      partOf(index, 0).crew->open(pool.spinNanoseconds());
    team.crew->run(team.size, team.leader, [&](int role, int thread) {
      Team part = partOf(role % teams, thread);
      if (role >= teams)
        return part.crew->serve(thread);
      runTrips(loop, scope, role, part);
      part.crew->dismiss();
    });
  }

  void runLoop(const Loop &loop, const Scope &scope, const Team &team) {
    if (loop.teams == 1 || team.size == 1 || nanFinder)
      for (int64_t index = 0; index < loop.teams; ++index)
        runTrips(loop, scope, index, team);
    else if (team.size <= loop.teams)
      runTeamsAlone(loop, scope, team);
    else
      runTeamsWithHelpers(loop, scope, team);
    if (loop.teams > 1)
      sumTotals(loop, scope, team);
  }

  void sumTotals(const Loop &loop, const Scope &scope, const Team &team) {
    const Totals &list = totals.find(&loop)->second;
    if (list.pieces.empty())
      return;
    for (size_t port = 0; nanFinder && port < loop.ports.size(); ++port)
      for (int64_t index = loop.teams - 1; index > 0 && loop.ports[port].totalOffset; --index)
        nanFinder->beforeSum(portOf(loop, scope, index, port), portOf(loop, scope, 0, port),
                             loop.ports[port].buffer.bytes);
    uint64_t bytes = list.bytes * (loop.teams + 1);
    share(team, std::ssize(list.pieces), Profile::SumTotals, bytes, [&](int64_t task, int) {
      const Piece &piece = list.pieces[task];
      auto copyOf = [&](int64_t index) {
        return reinterpret_cast<float *>(portOf(loop, scope, index, piece.port) + piece.offset);
      };
      for (int64_t index = 1; index < loop.teams; ++index)
        addFloats(copyOf(0), copyOf(index), piece.bytes / sizeof(float));
    });
  }

  const Artifact &artifact;
  CpuOptions options;
  std::optional<SharedObject> code;
  std::vector<NcKernelPhase> phases;
  std::vector<uint32_t> firstPhase;
  std::optional<NanFinder> nanFinder;
  std::optional<HostExchanges> exchanges;
  std::unordered_map<const Loop *, Totals> totals;

  std::unordered_map<const Entry *, std::vector<Wave>> waves;
  /// For each launch of the running wave: its buffers, and while profiling its tasks' time.
  std::vector<void *> waveTables;
  std::vector<std::atomic<int64_t>> waveTimes;

  Needs needs;
  Pages constants;
  /// The entry's frame, and then the workspace of slot 0.
  Pages arena;
  Pages scratch;
  std::vector<Pages> teamWorkspaces;
  std::vector<void *> tables;
  size_t tableSize = 0;
  /// By the depth of the loop, and the team's first slot.
  std::unique_ptr<Crew[]> crews;
  ThreadPool pool;
};

} // namespace

std::unique_ptr<Executor> createCpuExecutor(const Artifact &artifact, const CpuOptions &options) {
  if (isForGpu(artifact))
    throw Error("the model is compiled for a GPU; compile it with --target cpu");
  if (std::optional<std::string> reason = whyNotRunnable(artifact))
    throw Error("the model cannot run here: " + *reason);
  requirePeers(artifact, options.peers);
  if (options.threads > MaxThreads)
    throw Error("at most " + std::to_string(MaxThreads) + " threads can be used");
  validateArtifact(artifact);
  return std::make_unique<CpuExecutor>(artifact, options);
}

} // namespace nc
