#include "runtime/cuda/Mirrors.h"

#include "runtime/format/HostTensor.h"

#include <cstring>

namespace nc::cuda {

/// Pinned memory cannot be swapped, so larger inputs take the plain way.
constexpr uint64_t MostPinnedBytes = 64 << 20;

Owned<Address> allocate(uint64_t bytes) {
  const Driver &driver = Driver::get();
  return Owned<Address>::make(driver.memAlloc, driver.memFree, std::max<uint64_t>(bytes, 1));
}

Mirrors::Mirrors(Stream stream)
    : stream(stream),
      transfers(Owned<Stream>::make(driver.streamCreate, driver.streamDestroy, StreamNonBlocking)) {
}

Address Mirrors::addressOf(void *host, const TensorInfo &info) {
  if (!has(host))
    mirrors[host] = {allocate(byteCount(info)), byteCount(info), info.role == Role::Input};
  return mirrors[host].used();
}

void Mirrors::lend(void *host, Address memory, uint64_t bytes) {
  mirrors.erase(host);
  if (memory)
    mirrors[host] = {.memory = memory % GpuAlignment ? allocate(bytes) : Owned<Address>(),
                     .bytes = bytes,
                     .newest = Newest::Device,
                     .lent = memory};
}

void Mirrors::deviceWrote(void *host) {
  Mirror &mirror = mirrors.at(host);
  mirror.newest = Newest::Device;
  if (mirror.lent && mirror.memory)
    driver.copyOnDevice(mirror.lent, mirror.memory, mirror.bytes, stream);
}

void Mirrors::hostWrote(void *host) {
  auto found = mirrors.find(host);
  if (found == mirrors.end())
    return;
  Mirror &mirror = found->second;
  if (mirror.lent) {
    driver.copyToDevice(mirror.lent, host, mirror.bytes, stream);
    driver.streamSynchronize(stream);
    return;
  }
  mirror.newest = Newest::Host;
  if (!mirror.isInput || mirror.bytes == 0 || mirror.bytes > MostPinnedBytes)
    return;
  auto event = [&] {
    return Owned<Event>::make(driver.eventCreate, driver.eventDestroy, EventDisableTiming);
  };
  if (!mirror.route)
    mirror.route = {Owned<void *>::make(driver.memHostAlloc, driver.memFreeHost, mirror.bytes, 0U),
                    allocate(mirror.bytes), event(), event()};
  Route &route = *mirror.route;
  // The value before this one must have left both buffers.
  driver.eventSynchronize(route.landed);
  driver.eventSynchronize(route.taken);
  std::memcpy(route.pinned, host, mirror.bytes);
  driver.copyToDevice(route.landing, route.pinned, mirror.bytes, transfers);
  driver.eventRecord(route.landed, transfers);
  mirror.newest = Newest::Travelling;
}

void Mirrors::upload(void *host) {
  Mirror &mirror = mirrors.at(host);
  if (mirror.lent) {
    if (mirror.memory)
      driver.copyOnDevice(mirror.memory, mirror.lent, mirror.bytes, stream);
    return;
  }
  if (mirror.newest == Newest::Travelling) {
    driver.streamWaitEvent(stream, mirror.route->landed, 0);
    driver.copyOnDevice(mirror.memory, mirror.route->landing, mirror.bytes, stream);
    driver.eventRecord(mirror.route->taken, stream);
  } else if (mirror.newest == Newest::Host) {
    driver.copyToDevice(mirror.memory, host, mirror.bytes, stream);
    // The host may write to the tensor again as soon as this returns.
    driver.streamSynchronize(stream);
  } else {
    return;
  }
  mirror.newest = Newest::Both;
}

void Mirrors::download(void *host) {
  auto found = mirrors.find(host);
  if (found == mirrors.end() || found->second.newest != Newest::Device)
    return;
  Mirror &mirror = found->second;
  driver.copyToHost(host, mirror.lent ? mirror.lent : mirror.memory, mirror.bytes, stream);
  driver.streamSynchronize(stream);
  // A caller does not say when it writes to its own memory.
  mirror.newest = mirror.lent ? Newest::Device : Newest::Both;
}

} // namespace nc::cuda
