#include "runtime/capi/BindingExecutor.h"

#include "runtime/format/HostTensor.h"
#include "runtime/support/Error.h"

#include <algorithm>
#include <set>

namespace nc {
namespace {

/// A port's memory. A result that replaces an argument has none of its own.
struct Extent {
  size_t port;
  char *begin, *end;
  const std::string *name;
  bool written;
};

std::vector<Extent> extentsOf(const Entry &entry, std::span<void *const> ports) {
  std::vector<Extent> extents;
  auto add = [&](size_t port, const TensorInfo &info, bool written) {
    auto *begin = static_cast<char *>(ports[port]);
    extents.push_back({port, begin, begin + byteCount(info), &info.name, written});
  };
  size_t port = 0;
  for (const TensorInfo &argument : entry.arguments)
    add(port++, argument, false);
  for (const TensorInfo &result : entry.results) {
    if (result.replaces)
      extents[*result.replaces].written = true;
    else
      add(port, result, true);
    ++port;
  }
  return extents;
}

/// Kernels assume that nothing else lies where they write.
void refuseOverlaps(const Entry &entry, std::vector<Extent> extents) {
  std::ranges::sort(extents, {}, &Extent::begin);
  for (auto first = extents.begin(); first != extents.end(); ++first)
    for (auto second = first + 1; second != extents.end() && second->begin < first->end; ++second)
      if (first->written || second->written)
        throw Error("'" + *first->name + "' and '" + *second->name + "' share memory that " +
                    entry.name + " writes");
}

} // namespace

cuda::GpuExecutor &BindingExecutor::gpu() const {
  auto *executor = dynamic_cast<cuda::GpuExecutor *>(inner.get());
  if (!executor)
    throw Error("the model is compiled for the CPU, so it cannot use a GPU's memory");
  return *executor;
}

void BindingExecutor::bind(const Entry &entry, size_t port, void *memory) {
  bound[{&entry, port}] = memory;
  if (auto found = standIns.find({&entry, port});
      found != standIns.end() && lent.erase(found->second.data()))
    gpu().lend(found->second.data(), 0, 0);
}

void *BindingExecutor::bindOnDevice(const Entry &entry, size_t port, void *memory, uint64_t bytes) {
  cuda::GpuExecutor &executor = gpu();
  void *standIn =
      standIns.try_emplace({&entry, port}, std::max<uint64_t>(bytes, 1)).first->second.data();
  executor.lend(standIn, reinterpret_cast<cuda::Address>(memory), bytes);
  bound[{&entry, port}] = nullptr;
  lent[standIn] = memory;
  return standIn;
}

void BindingExecutor::run(const Entry &entry, std::span<void *const> ports) {
  // The host and the GPU share one space of addresses.
  std::vector<void *> real(ports.begin(), ports.end());
  for (void *&port : real)
    if (auto found = lent.find(port); found != lent.end())
      port = found->second;
  refuseOverlaps(entry, extentsOf(entry, real));
  if (stages)
    runStaged(entry, ports);
  else
    inner->run(entry, ports);
  inner->wait();
}

void BindingExecutor::runStaged(const Entry &entry, std::span<void *const> ports) {
  std::set<void *> callers;
  for (auto [place, memory] : bound)
    callers.insert(memory);
  std::vector<Extent> extents = extentsOf(entry, ports);
  std::erase_if(extents, [&](const Extent &extent) { return !callers.contains(extent.begin); });

  std::vector<void *> staged(ports.begin(), ports.end());
  size_t arguments = entry.arguments.size();
  for (const Extent &extent : extents) {
    std::vector<char> &buffer = buffers[{&entry, extent.port}];
    buffer.resize(extent.end - extent.begin);
    staged[extent.port] = buffer.data();
    if (extent.port >= arguments)
      continue;
    // A caller may have bound one of the model's own tensors.
    inner->fetch(extent.begin);
    std::copy(extent.begin, extent.end, buffer.data());
    inner->changed(buffer.data());
  }
  for (size_t i = 0; i < entry.results.size(); ++i)
    if (std::optional<uint32_t> replaced = entry.results[i].replaces)
      staged[arguments + i] = staged[*replaced];

  inner->run(entry, staged);
  for (const Extent &extent : extents) {
    if (!extent.written)
      continue;
    inner->fetch(staged[extent.port]);
    std::ranges::copy(buffers[{&entry, extent.port}], extent.begin);
    inner->changed(extent.begin);
  }
}

} // namespace nc
