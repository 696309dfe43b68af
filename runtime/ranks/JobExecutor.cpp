// A tensor moves between rank 0's whole copy and the ranks only when the other side needs it, so a
// training step sends nothing but each rank's rows of the batch.
#include "runtime/ranks/JobExecutor.h"

#include "runtime/Machine.h"
#include "runtime/format/ArtifactFile.h"
#include "runtime/format/HostTensor.h"
#include "runtime/support/Error.h"
#include "runtime/support/Files.h"
#include "runtime/support/Pages.h"

#include <algorithm>
#include <cstring>
#include <fmt/format.h>
#include <set>
#include <sys/mman.h>
#include <unistd.h>

namespace nc {
namespace {

constexpr auto Channel = Peers::Channel::Commands;

/// A command is a list of numbers that begins with one of these and the entry's index. A slot is
/// memory that each rank keeps under a number.
enum Verb : uint8_t {
  /// Then for each port its slot, and whether rank 0 sends a new value.
  Run,
  /// Then a port and its slot, whose parts go to rank 0.
  Collect,
  /// Then a port and its slot, whose checksums go to rank 0.
  Compare,
  Stop
};
using Command = std::vector<uint32_t>;

const TensorInfo &portOf(const Entry &entry, size_t index) {
  size_t arguments = entry.arguments.size();
  return index < arguments ? entry.arguments[index] : entry.results[index - arguments];
}

/// What each rank does for a command. Rank 0 also passes the whole tensors.
class Rank {
public:
  Rank(Peers &peers, const Artifact &part, std::unique_ptr<Executor> executor)
      : executor(std::move(executor)), peers(peers), part(part) {}
  /// A GPU may still be copying from the slots.
  ~Rank() { executor.reset(); }

  void run(const Command &command, std::span<void *const> wholes) {
    const Entry &entry = part.entries[command[1]];
    std::vector<void *> ports = allocate(entry, command, wholes);
    Peers::Requests requests;
    for (size_t i = 0; i < ports.size(); ++i)
      if (command[3 + 2 * i])
        deal(portOf(entry, i), wholes.empty() ? nullptr : wholes[i], ports[i], requests);
    peers.wait(requests);
    for (size_t i = 0; i < ports.size(); ++i)
      if (command[3 + 2 * i])
        executor->changed(ports[i]);
    executor->run(entry, ports);
    // No rank may block in MPI while a GPU's exchange is still under way.
    executor->wait();
  }

  void collect(const Command &command, char *whole) {
    const std::vector<uint64_t> &bounds =
        portOf(part.entries[command[1]], command[2]).shard->bounds;
    char *own = slots.at(command[3]);
    executor->fetch(own);
    Peers::Requests requests;
    if (peers.rank > 0) {
      peers.send(0, Channel, own, bounds[peers.rank + 1] - bounds[peers.rank], requests);
    } else {
      std::memcpy(whole, own, bounds[1]);
      for (int peer = 1; peer < peers.ranks; ++peer)
        peers.receive(peer, Channel, whole + bounds[peer], bounds[peer + 1] - bounds[peer],
                      requests);
    }
    peers.wait(requests);
  }

  std::vector<std::string> checksums(const Command &command) {
    char *own = slots.at(command[3]);
    executor->fetch(own);
    uint64_t bytes = byteCount(portOf(part.entries[command[1]], command[2]));
    return peers.gather(std::to_string(checksum({own, bytes})));
  }

  std::unique_ptr<Executor> executor;

private:
  std::vector<void *> allocate(const Entry &entry, const Command &command,
                               std::span<void *const> wholes) {
    std::vector<void *> ports(command.size() / 2 - 1);
    std::map<uint32_t, uint64_t> offsets;
    uint64_t bytes = 0;
    for (size_t i = 0; i < ports.size(); ++i) {
      uint32_t slot = command[2 + 2 * i];
      if (!wholes.empty() && !portOf(entry, i).shard)
        slots[slot] = static_cast<char *>(wholes[i]);
      else if (!slots.contains(slot) && offsets.try_emplace(slot, bytes).second)
        bytes += staggered(byteCount(portOf(entry, i)));
    }
    // Rank 0's session has prepared the entry.
    if (peers.rank > 0 && prepared.insert(&entry).second) {
      uint64_t needed = bytes + executor->bytesToPrepare(entry);
      if (uint64_t available = availableMemory(); needed > available)
        throw Error(fmt::format("not enough memory: {} needs {}, but {} are available", entry.name,
                                formatBytes(needed), formatBytes(available)));
      executor->prepare(entry);
    }
    if (bytes > 0)
      memory.emplace_back(bytes);
    for (auto [slot, offset] : offsets)
      slots[slot] = memory.back().data() + offset;
    for (size_t i = 0; i < ports.size(); ++i)
      ports[i] = slots[command[2 + 2 * i]];
    return ports;
  }

  void deal(const TensorInfo &info, const void *whole, void *own, Peers::Requests &requests) {
    if (!info.shard)
      return peers.broadcast(own, byteCount(info), requests);
    const std::vector<uint64_t> &bounds = info.shard->bounds;
    if (!whole)
      return peers.receive(0, Channel, own, bounds[peers.rank + 1] - bounds[peers.rank], requests);
    std::memcpy(own, whole, bounds[1]);
    for (int peer = 1; peer < peers.ranks; ++peer)
      peers.send(peer, Channel, static_cast<const char *>(whole) + bounds[peer],
                 bounds[peer + 1] - bounds[peer], requests);
  }

  Peers &peers;
  const Artifact &part;
  std::map<uint32_t, char *> slots;
  std::vector<Pages> memory;
  std::set<const Entry *> prepared;
};

class JobExecutor final : public Executor {
public:
  JobExecutor(Peers &peers, const Artifact &part, const MakeExecutor &make, bool &inStep)
      : peers(peers), part(part), inStep(inStep), own(peers, part, make()) {}

  // NOLINTNEXTLINE(bugprone-exception-escape): MPI ends the job itself if it fails.
  ~JobExecutor() override {
    if (!inStep)
      announce({Stop, 0});
  }

  uint64_t bytesToPrepare(const Entry &entry) const override {
    return own.executor->bytesToPrepare(getEntry(part, entry.name));
  }

  void prepare(const Entry &entry) override {
    own.executor->prepare(getEntry(part, entry.name));
    if (!isDivided(entry) && takesParameters(entry))
      fmt::print(stderr,
                 "warning: rank 0 runs {} alone, as its batch cannot be divided; "
                 "--remarks says why\n",
                 entry.name);
  }

  void run(const Entry &whole, std::span<void *const> ports) override {
    const Entry &entry = getEntry(part, whole.name);
    if (!isDivided(entry))
      return runAlone(entry, ports);
    Command command{Run, static_cast<uint32_t>(&entry - part.entries.data())};
    for (size_t i = 0; i < ports.size(); ++i) {
      uint32_t slot = slotOf(ports[i], portOf(entry, i));
      bool stale = i < entry.arguments.size() && tensors[ports[i]].current.insert(slot).second;
      if (stale)
        fetch(ports[i]);
      command.insert(command.end(), {slot, stale});
    }
    inStep = true;
    own.run(announce(command), ports);
    inStep = false;
    for (auto i = static_cast<uint32_t>(entry.arguments.size()); i < ports.size(); ++i) {
      const TensorInfo &info = portOf(entry, i);
      Tensor &tensor = tensors[ports[i]];
      uint32_t slot = command[2 + 2 * i];
      if (info.shard && !tensor.beforeReading)
        releasePages(ports[i], info.shard->bounds.back());
      tensor = {{slot}};
      if (info.shard || info.role == Role::Parameter)
        tensor.beforeReading = {info.shard ? Collect : Compare, command[1], i, slot};
    }
  }

  void changed(void *port) override {
    tensors.erase(port);
    own.executor->changed(port);
  }

  void fetch(void *port) override {
    if (std::optional<Command> command = std::exchange(tensors[port].beforeReading, {})) {
      inStep = true;
      announce(*command);
      if (command->front() == Collect) {
        own.collect(*command, static_cast<char *>(port));
        own.executor->changed(port);
      } else {
        requireEqual(own.checksums(*command), portOf(part.entries[(*command)[1]], (*command)[2]));
      }
      inStep = false;
    }
    own.executor->fetch(port);
  }

  void wait() override { own.executor->wait(); }

private:
  struct Tensor {
    /// The slots that hold its newest value.
    std::set<uint32_t> current;
    std::optional<Command> beforeReading;
  };

  static bool isDivided(const Entry &entry) {
    return std::ranges::any_of(entry.arguments, [](auto &info) { return info.shard.has_value(); });
  }

  static bool takesParameters(const Entry &entry) {
    return std::ranges::find(entry.arguments, Role::Parameter, &TensorInfo::role) !=
           entry.arguments.end();
  }

  /// A whole copy that is out of date would otherwise stay in memory after a checkpoint.
  static void releasePages(void *start, uint64_t bytes) {
    uint64_t page = sysconf(_SC_PAGESIZE);
    uint64_t skipped = -reinterpret_cast<uintptr_t>(start) % page;
    if (bytes >= skipped + page)
      madvise(static_cast<char *>(start) + skipped, (bytes - skipped) / page * page, MADV_DONTNEED);
  }

  static void requireEqual(const std::vector<std::string> &checksums, const TensorInfo &info) {
    for (size_t rank = 1; rank < checksums.size(); ++rank)
      if (checksums[rank] != checksums[0])
        throw Error(fmt::format("ranks 0 and {} have come to hold different values of '{}'", rank,
                                info.name));
  }

  const Command &announce(const Command &command) {
    peers.broadcast(
        std::string(reinterpret_cast<const char *>(command.data()), 4 * command.size()));
    return command;
  }

  /// Two entries may divide one tensor in different ways.
  uint32_t slotOf(void *port, const TensorInfo &info) {
    return slots
        .try_emplace({port, info.shard ? info.shard->bounds : std::vector<uint64_t>()},
                     slots.size())
        .first->second;
  }

  void runAlone(const Entry &entry, std::span<void *const> ports) {
    for (void *port : ports.first(entry.arguments.size()))
      fetch(port);
    own.executor->run(entry, ports);
    for (void *port : ports.subspan(entry.arguments.size()))
      tensors.erase(port);
  }

  Peers &peers;
  const Artifact &part;
  bool &inStep;
  Rank own;
  std::map<void *, Tensor> tensors;
  std::map<std::pair<void *, std::vector<uint64_t>>, uint32_t> slots;
};

} // namespace

Artifact withWholeTensors(Artifact part) {
  for (Entry &entry : part.entries)
    for (auto *ports : {&entry.arguments, &entry.results})
      for (TensorInfo &info : *ports)
        if (info.shard)
          info.shape = info.shard->wholeShape;
  return part;
}

uint64_t planOf(const Artifact &part) {
  std::string text = part.target + part.config + part.source;
  auto addBounds = [&](const std::vector<uint64_t> &bounds, uint64_t wholeBytes) {
    text += fmt::format("{} of {};", fmt::join(bounds, ","),
                        bounds.empty() ? wholeBytes : bounds.back());
  };
  for (const Entry &entry : part.entries) {
    text += entry.name;
    for (const auto *ports : {&entry.arguments, &entry.results})
      for (const TensorInfo &info : *ports) {
        text += info.name;
        addBounds(info.shard.value_or(Shard()).bounds, byteCount(info));
      }
    for (const Step &step : entry.body.steps) {
      const auto *start = std::get_if<Collective>(&step);
      if (!start || start->kind == Collective::Kind::Wait)
        continue;
      text += fmt::format("{} {}:", static_cast<int>(start->kind), start->number);
      for (const Transfer &transfer : start->transfers)
        addBounds(transfer.bounds, transfer.from.bytes);
    }
  }
  return checksum(text);
}

std::unique_ptr<Executor> leadRanks(Peers &peers, const Artifact &part, const MakeExecutor &make,
                                    bool &inStep) {
  inStep = true;
  auto executor = std::make_unique<JobExecutor>(peers, part, make, inStep);
  inStep = false;
  return executor;
}

void followRankZero(Peers &peers, const Artifact &part, const MakeExecutor &make) {
  Rank own(peers, part, make());
  while (true) {
    std::string bytes = peers.broadcast(std::string());
    Command command(bytes.size() / 4);
    std::memcpy(command.data(), bytes.data(), bytes.size());
    if (command[0] == Stop)
      return;
    if (command[0] == Run)
      own.run(command, {});
    else if (command[0] == Collect)
      own.collect(command, nullptr);
    else
      own.checksums(command);
  }
}

} // namespace nc
