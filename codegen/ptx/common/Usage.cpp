#include "codegen/ptx/common/Usage.h"

#include <algorithm>
#include <numeric>

namespace nc::ptx {
namespace {

/// Where a buffer starts, on every trip of the loops around it.
struct Address {
  /// A port of the entry, or else one of the two below. Each has an allocation of its own.
  int64_t allocation = 0;
  uint64_t offset = 0;
  /// How far it moves on each trip of each loop.
  std::vector<uint64_t> strides;

  static constexpr int64_t Arena = -1;
  static constexpr int64_t Constants = -2;
  bool operator==(const Address &) const = default;
};

struct Scope {
  std::vector<Address> ports;
  uint64_t frame = 0;
  size_t depth = 0;

  static Scope of(const Entry &entry) {
    Scope scope;
    for (size_t port = 0; port < entry.arguments.size(); ++port)
      scope.ports.push_back({std::ssize(scope.ports)});
    for (const TensorInfo &result : entry.results)
      scope.ports.push_back({result.replaces ? *result.replaces : std::ssize(scope.ports)});
    return scope;
  }

  Address find(const BufferRef &buffer) const {
    Address address{Address::Constants};
    if (buffer.space == BufferRef::Space::Port)
      address = ports[buffer.port];
    else if (buffer.space == BufferRef::Space::Frame)
      address = {Address::Arena, frame};
    address.offset += buffer.offset;
    address.strides.resize(depth);
    return address;
  }
};

void note(const Launch &launch, const Scope &scope, Usage &usage) {
  bool first = usage.alignments.empty();
  usage.alignments.resize(launch.buffers.size(), GpuAlignment);
  std::vector<Address> addresses;
  for (size_t i = 0; i < launch.buffers.size(); ++i) {
    const Address &address = addresses.emplace_back(scope.find(launch.buffers[i]));
    usage.alignments[i] = std::gcd(usage.alignments[i], address.offset);
    for (uint64_t stride : address.strides)
      usage.alignments[i] = std::gcd(usage.alignments[i], stride);
    for (size_t earlier = 0; earlier < i; ++earlier) {
      if (addresses[earlier] != address)
        usage.aliases.erase({earlier, i});
      else if (first)
        usage.aliases.insert({earlier, i});
    }
  }
}

void note(const StepList &list, const Scope &scope, std::vector<Usage> &usages) {
  for (const Step &step : list.steps) {
    if (const auto *launch = std::get_if<Launch>(&step)) {
      note(*launch, scope, usages[launch->kernel]);
      continue;
    }
    if (std::holds_alternative<Collective>(step))
      continue;
    const auto &loop = std::get<Loop>(step);
    Scope inner{.frame = scope.frame + loop.areaOffset, .depth = scope.depth + 1};
    for (const LoopPort &port : loop.ports)
      inner.ports.emplace_back(scope.find(port.buffer)).strides.push_back(port.stride);
    note(loop.body, inner, usages);
  }
}

bool conflict(const Launch &a, const Launch &b, size_t arguments, const Scope &scope) {
  for (size_t i = 0; i < a.buffers.size(); ++i) {
    Address first = scope.find(a.buffers[i]);
    for (size_t j = i < arguments ? arguments : 0; j < b.buffers.size(); ++j) {
      Address second = scope.find(b.buffers[j]);
      if (first.allocation == second.allocation &&
          first.offset < second.offset + b.buffers[j].bytes &&
          second.offset < first.offset + a.buffers[i].bytes)
        return true;
    }
  }
  return false;
}

} // namespace

std::vector<Usage> findUsages(const Artifact &artifact) {
  std::vector<Usage> usages(artifact.kernels.size());
  for (const Entry &entry : artifact.entries)
    note(entry.body, Scope::of(entry), usages);
  return usages;
}

void batchLaunches(Artifact &artifact) {
  for (Entry &entry : artifact.entries) {
    Scope scope = Scope::of(entry);
    std::vector<const Launch *> batch;
    for (Step &step : entry.body.steps) {
      auto *launch = std::get_if<Launch>(&step);
      if (!launch) {
        batch.clear();
        continue;
      }
      Kernel &kernel = artifact.kernels[launch->kernel];
      launch->joinsPrevious = !batch.empty() &&
                              (batch.size() + 1) * (launch->buffers.size() + 1) <= MostAddresses &&
                              std::ranges::all_of(batch, [&](const Launch *member) {
                                return member->kernel == launch->kernel &&
                                       !conflict(*member, *launch, kernel.arguments, scope);
                              });
      if (!launch->joinsPrevious)
        batch.clear();
      batch.push_back(launch);
      kernel.batch = std::max<uint32_t>(kernel.batch, batch.size());
    }
  }
}

} // namespace nc::ptx
