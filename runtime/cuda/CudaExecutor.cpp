// Replays an entry's launches on a GPU. The first run records them as a CUDA graph, or as one for
// each stretch between exchanges with other ranks.
#include "runtime/Executor.h"
#include "runtime/Profile.h"
#include "runtime/cuda/Branches.h"
#include "runtime/cuda/Device.h"
#include "runtime/cuda/Mirrors.h"
#include "runtime/cuda/PrimaryContext.h"
#include "runtime/cuda/TensorMaps.h"
#include "runtime/format/ArtifactFile.h"
#include "runtime/format/HostTensor.h"
#include "runtime/ranks/GpuExchanges.h"
#include "runtime/ranks/Peers.h"
#include "runtime/support/Clock.h"
#include "runtime/support/Error.h"
#include "runtime/support/Pages.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

namespace nc::cuda {
namespace {

/// Recording a longer entry would take more memory than its launches take time.
constexpr double MostRecordedLaunches = 200000;
/// A block may have this much without asking.
constexpr uint32_t DefaultSharedBytes = 48 << 10;
/// Callers' addresses come and go, and the tensor maps of so many are kept.
constexpr size_t MostStaleTensorMaps = 1 << 14;

/// Launches take turns in a workspace that is up to so much larger, so that they can overlap.
constexpr uint64_t MostSpareWorkspace = 256 << 20;

uint64_t workspaceOf(const Artifact &artifact, const StepList &block) {
  uint64_t most = 0;
  for (const Step &step : block.steps) {
    if (const auto *loop = std::get_if<Loop>(&step)) {
      most = std::max(most, workspaceOf(artifact, loop->body));
    } else if (const auto *launch = std::get_if<Launch>(&step)) {
      const Kernel &kernel = artifact.kernels[launch->kernel];
      most = std::max(most, kernel.workspaceBytes * kernel.batch);
    }
  }
  return most;
}

uint64_t roomyWorkspace(const Artifact &artifact, const Entry &entry) {
  uint64_t largest = workspaceOf(artifact, entry.body);
  return largest + std::min(3 * largest, MostSpareWorkspace);
}

/// The device's context must be current in every call.
class CudaExecutor final : public GpuExecutor {
public:
  CudaExecutor(const Artifact &artifact, const CpuOptions &options, Device device)
      : artifact(artifact), options(options), device(std::move(device)),
        stream(Owned<Stream>::make(driver.streamCreate, driver.streamDestroy, StreamNonBlocking)),
        mirrors(stream), tensorMaps(stream), constants(allocate(artifact.constants.size())) {
    driver.copyToDevice(constants, artifact.constants.data(), artifact.constants.size(), stream);
    driver.streamSynchronize(stream);
    for (const GpuModule &module : artifact.modules)
      modules.push_back(load(module));
    for (const Kernel &kernel : artifact.kernels) {
      firstPhase.push_back(phases.size());
      for (const KernelPhase &phase : kernel.phases) {
        Function &function = phases.emplace_back();
        driver.moduleGetFunction(&function, modules[kernel.module], phase.symbol.c_str());
        if (phase.sharedBytes > DefaultSharedBytes)
          driver.functionSetAttribute(function, FunctionMaxDynamicSharedBytes,
                                      static_cast<int>(phase.sharedBytes));
      }
    }
    if (options.profile)
      options.profile->attach(artifact, 1);
    if (Peers *peers = options.peers)
      exchanges.emplace(
          peers->rank, peers->ranks,
          [=](std::string text) { return peers->broadcast(std::move(text)); }, stream);
  }

  ~CudaExecutor() override {
    // The stream may be waiting for an exchange that has failed.
    exchanges.reset();
    driver.streamSynchronize.unchecked(stream);
  }

  void run(const Entry &entry, std::span<void *const> ports) override {
    reserve(entry, ports);
    if (std::exchange(borrowed, false) && tensorMaps.size() > MostStaleTensorMaps) {
      driver.streamSynchronize(stream);
      recordings.clear();
      tensorMaps.clear();
    }
    workspaceUsed = 0;
    std::vector<Address> addresses;
    for (size_t i = 0; i < ports.size(); ++i)
      addresses.push_back(mirrors.addressOf(ports[i], portOf(entry, i)));
    for (void *argument : ports.first(entry.arguments.size()))
      mirrors.upload(argument);
    // All ones is NaN in f32 and in bf16.
    if (options.poisonArena) {
      driver.fill(arena, 0xFF, arenaBytes, stream);
      driver.fill(workspace, 0xFF, workspaceBytes, stream);
    }
    if (options.profile)
      runTimed(entry, addresses);
    else
      runRecorded(entry, addresses);
    for (void *result : ports.subspan(entry.arguments.size()))
      mirrors.deviceWrote(result);
  }

  void changed(void *port) override { mirrors.hostWrote(port); }
  void fetch(void *port) override { mirrors.download(port); }
  void wait() override {
    if (exchanges)
      exchanges->drain();
    driver.streamSynchronize(stream);
  }
  Stream queue() const override { return stream; }
  void lend(void *port, Address memory, uint64_t bytes) override {
    borrowed |= memory != 0;
    mirrors.lend(port, memory, bytes);
  }

private:
  struct Recording {
    std::vector<Address> ports;
    Owned<GraphExec> graph;
    /// Those of the run before.
    std::vector<Address> latest;
  };

  /// What the stream did between the event before this one, and this one.
  struct Mark {
    Owned<Event> event;
    uint32_t activity;
    size_t jobs;
    uint64_t bytes;
  };

  static const TensorInfo &portOf(const Entry &entry, size_t index) {
    size_t arguments = entry.arguments.size();
    return index < arguments ? entry.arguments[index] : entry.results[index - arguments];
  }

  Owned<Module> load(const GpuModule &code) const {
    Module module = nullptr;
    // A cubin serves only its own architecture, and drivers as new as its assembler.
    if (code.cubin.empty() ||
        driver.moduleLoad.unchecked(&module, code.cubin.data(), 0, nullptr, nullptr) != Success) {
      char log[1024] = {};
      int keys[] = {JitErrorLog, JitErrorLogBytes};
      void *values[] = {log, reinterpret_cast<void *>(sizeof log - 1)};
      Result result = driver.moduleLoad.unchecked(&module, code.ptx.c_str(), 2, keys, values);
      check(result, driver.moduleLoad.name, log);
    }
    return {module, driver.moduleUnload};
  }

  /// Grows the arena and the workspace, once it is clear that the entry's tensors will fit too.
  void reserve(const Entry &entry, std::span<void *const> ports) {
    if (reserved.contains(&entry))
      return;
    uint64_t tensorBytes = 0;
    std::set<void *> counted;
    for (size_t i = 0; i < ports.size(); ++i)
      if (!mirrors.has(ports[i]) && counted.insert(ports[i]).second)
        tensorBytes += byteCount(portOf(entry, i));
    uint64_t wantedArena = std::max({arenaBytes, entry.body.frameBytes, uint64_t{1}});
    uint64_t wantedWorkspace =
        std::max({workspaceBytes, roomyWorkspace(artifact, entry), uint64_t{1}});
    uint64_t growth = wantedArena + wantedWorkspace - arenaBytes - workspaceBytes;
    size_t free = 0;
    size_t total = 0;
    driver.memGetInfo(&free, &total);
    if (tensorBytes + growth > free)
      throw Error(fmt::format("not enough GPU memory: {} needs {} for its arguments and results "
                              "and {} to work in, but {} of the {}'s {} are free; compile "
                              "on this machine without --arch, or try a smaller "
                              "micro_batch_size, batch_size or model",
                              entry.name, formatBytes(tensorBytes), formatBytes(growth),
                              formatBytes(free), device.name, formatBytes(total)));
    if (growth > 0) {
      driver.streamSynchronize(stream);
      recordings.clear();
      reserved.clear();
      arena = {};
      workspace = {};
      arenaBytes = workspaceBytes = 0;
      arena = allocate(wantedArena);
      workspace = allocate(wantedWorkspace);
      arenaBytes = wantedArena;
      workspaceBytes = wantedWorkspace;
    }
    reserved.insert(&entry);
  }

  void runRecorded(const Entry &entry, const std::vector<Address> &ports) {
    if (workOf(artifact, entry.body).launches > MostRecordedLaunches)
      return enqueue(entry.body.steps, ports, arena);
    auto isExchange = [](const Step &step) { return std::holds_alternative<Collective>(step); };
    for (std::span<const Step> rest = entry.body.steps; !rest.empty();) {
      size_t count = std::ranges::find_if(rest, isExchange) - rest.begin();
      if (count > 0)
        replay(rest.first(count), ports);
      else
        enqueue(rest.first(++count), ports, arena);
      rest = rest.subspan(count);
    }
  }

  void replay(std::span<const Step> steps, const std::vector<Address> &ports) {
    Recording &recording = recordings[steps.data()];
    // Recording costs more than launching, so other addresses must first come twice in a row.
    bool repeats = std::exchange(recording.latest, ports) == ports;
    if (recording.graph && recording.ports != ports && !repeats)
      return enqueue(steps, ports, arena);
    if (!recording.graph || recording.ports != ports) {
      // A capture may not allocate.
      workspaceUsed = 0;
      rehearsing = true;
      try {
        enqueue(steps, ports, arena);
      } catch (const Error &) {
        rehearsing = false;
        throw;
      }
      rehearsing = false;
      workspaceUsed = 0;
      Graph captured = nullptr;
      Branches own(stream);
      driver.beginCapture(stream, CaptureModeThreadLocal);
      try {
        branches = &own;
        enqueue(steps, ports, arena);
        std::exchange(branches, nullptr)->join();
      } catch (const Error &) {
        branches = nullptr;
        if (driver.endCapture.unchecked(stream, &captured) == Success)
          driver.graphDestroy.unchecked(captured);
        throw;
      }
      driver.endCapture(stream, &captured);
      Owned<Graph> graph(captured, driver.graphDestroy);
      recording = {
          ports,
          Owned<GraphExec>::make(driver.graphInstantiate, driver.graphExecDestroy, captured, 0ULL),
          ports};
    }
    driver.graphLaunch(recording.graph, stream);
  }

  void runTimed(const Entry &entry, const std::vector<Address> &ports) {
    marks.clear();
    driver.streamSynchronize(stream);
    int64_t start = nanoseconds();
    mark(0, 0, 0);
    enqueue(entry.body.steps, ports, arena);
    wait();
    int64_t now = start;
    for (size_t i = 1; i < marks.size(); ++i) {
      const Mark &done = marks[i];
      float milliseconds = 0;
      driver.eventElapsedTime(&milliseconds, marks[i - 1].event, done.event);
      auto time = static_cast<int64_t>(milliseconds * 1e6);
      options.profile->addWork(0, done.activity, now, now + time);
      for (size_t job = 0; job < done.jobs; ++job)
        options.profile->addJob(0, done.activity, job == 0 ? time : 0, done.bytes);
      now += time;
    }
    options.profile->addRun(now - start);
  }

  void mark(uint32_t activity, size_t jobs, uint64_t bytes) {
    if (!options.profile)
      return;
    marks.push_back(
        {Owned<Event>::make(driver.eventCreate, driver.eventDestroy, 0U), activity, jobs, bytes});
    driver.eventRecord(marks.back().event, stream);
  }

  void enqueue(std::span<const Step> steps, const std::vector<Address> &ports, Address frame) {
    auto resolve = [&](const BufferRef &buffer) {
      if (buffer.space == BufferRef::Space::Port)
        return ports[buffer.port] + buffer.offset;
      return (buffer.space == BufferRef::Space::Frame ? frame : constants) + buffer.offset;
    };
    for (size_t i = 0; i < steps.size();) {
      if (const auto *exchange = std::get_if<Collective>(&steps[i])) {
        exchanges->run(*exchange, resolve);
        mark(Profile::Exchanges, 1, 0);
        ++i;
        continue;
      }
      if (const auto *loop = std::get_if<Loop>(&steps[i])) {
        std::vector<Address> inner;
        for (const LoopPort &port : loop->ports)
          inner.push_back(resolve(port.buffer));
        enqueue(*loop, inner, frame + loop->areaOffset);
        ++i;
        continue;
      }
      uint32_t number = std::get<Launch>(steps[i]).kernel;
      const Kernel &kernel = artifact.kernels[number];
      Address own = takeWorkspace(kernel.workspaceBytes * kernel.batch);
      std::vector<Access> accesses{{own, kernel.workspaceBytes * kernel.batch, true}};
      std::vector<Address> pointers;
      unsigned count = 0;
      for (; i < steps.size(); ++i) {
        const auto *launch = std::get_if<Launch>(&steps[i]);
        if (!launch || (count > 0 && !launch->joinsPrevious))
          break;
        for (size_t index = 0; const BufferRef &buffer : launch->buffers)
          accesses.push_back(
              {pointers.emplace_back(resolve(buffer)), buffer.bytes, index++ >= kernel.arguments});
        pointers.push_back(own + count++ * kernel.workspaceBytes);
      }
      submit(accesses, [&](Stream to) { launch(number, count, pointers, to); });
    }
  }

  Address takeWorkspace(uint64_t bytes) {
    if (workspaceUsed + bytes > workspaceBytes)
      workspaceUsed = 0;
    return workspace + std::exchange(workspaceUsed, workspaceUsed + bytes);
  }

  void submit(std::span<const Access> accesses, const std::function<void(Stream)> &work) {
    if (branches)
      branches->add(accesses, work);
    else
      work(stream);
  }

  void enqueue(const Loop &loop, std::vector<Address> &ports, Address frame) {
    for (size_t i = 0; i < ports.size(); ++i) {
      if (!loop.ports[i].totalOffset || rehearsing)
        continue;
      Access total{ports[i], loop.ports[i].buffer.bytes, true};
      submit({&total, 1}, [&](Stream to) { driver.fill(total.start, 0, total.bytes, to); });
      mark(Profile::ZeroTotals, 1, loop.ports[i].buffer.bytes);
    }
    for (int64_t trip = 0; trip < loop.trips; ++trip) {
      enqueue(loop.body.steps, ports, frame);
      for (size_t i = 0; i < ports.size(); ++i)
        ports[i] += loop.ports[i].stride;
    }
  }

  /// `pointers` are those of `count` launches.
  void launch(uint32_t number, unsigned count, std::vector<Address> &pointers, Stream to) {
    const Kernel &kernel = artifact.kernels[number];
    size_t each = pointers.size() / count;
    pointers.resize(each * kernel.batch);
    std::vector<void *> parameters;
    for (size_t i = 0; i < (kernel.batch > 1 ? 1 : pointers.size()); ++i)
      parameters.push_back(&pointers[i]);
    Address maps = 0;
    parameters.push_back(&maps);
    uint32_t index = firstPhase[number];
    for (const KernelPhase &phase : kernel.phases) {
      if (!phase.maps.empty())
        maps = tensorMaps.find(phase, std::span(pointers).first(each * count), each);
      if (rehearsing)
        continue;
      driver.launchKernel(phases[index], phase.tasks, count, 1, phase.threads, 1, 1,
                          phase.sharedBytes, to, parameters.data(), nullptr);
      mark(Profile::FirstPhase + index++, count, 0);
    }
  }

  const Driver &driver = Driver::get();
  const Artifact &artifact;
  CpuOptions options;
  Device device;
  Owned<Stream> stream;
  Mirrors mirrors;
  TensorMaps tensorMaps;
  /// While set, a walk over the launches only makes their tensor maps.
  bool rehearsing = false;
  /// Whether the next run has memory of the caller's.
  bool borrowed = false;
  /// Set during a capture.
  Branches *branches = nullptr;
  std::vector<Owned<Module>> modules;
  std::vector<Function> phases;
  std::vector<uint32_t> firstPhase;
  Owned<Address> constants, arena, workspace;
  uint64_t arenaBytes = 0;
  uint64_t workspaceBytes = 0;
  uint64_t workspaceUsed = 0;
  std::set<const Entry *> reserved;
  /// By their first step.
  std::map<const Step *, Recording> recordings;
  std::vector<Mark> marks;
  std::optional<GpuExchanges> exchanges;
};

} // namespace

std::optional<std::string> whyTooLarge(const Artifact &artifact, const Entry &entry) {
  uint64_t bytes =
      artifact.constants.size() + entry.body.frameBytes + roomyWorkspace(artifact, entry);
  for (const TensorInfo &argument : entry.arguments)
    bytes += byteCount(argument);
  for (const TensorInfo &result : entry.results)
    bytes += result.replaces ? 0 : byteCount(result);
  Device device = Device::first();
  // The driver keeps some for itself.
  if (bytes <= device.memoryBytes / 20 * 19)
    return std::nullopt;
  return fmt::format("{} needs {}, and the GPU, {}, has {}", entry.name, formatBytes(bytes),
                     device.name, formatBytes(device.memoryBytes));
}

} // namespace nc::cuda

std::unique_ptr<nc::Executor> nc::cuda::createExecutor(const Artifact &artifact,
                                                       const CpuOptions &options) {
  requirePeers(artifact, options.peers);
  if (options.findNan)
    throw UsageError("--find-nan needs --target cpu");
  if (std::optional<std::string> reason = cuda::whyNotRunnable(artifact))
    throw Error("the model cannot run here: " + *reason);
  validateArtifact(artifact);
  cuda::Device device = cuda::Device::first();
  return cuda::inPrimaryContext(device.handle, [&] {
    return std::make_unique<cuda::CudaExecutor>(artifact, options, device);
  });
}
