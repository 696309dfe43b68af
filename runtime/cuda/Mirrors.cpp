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
  return mirrors[host].memory;
}

void Mirrors::hostWrote(void *host) {
  auto found = mirrors.find(host);
  if (found == mirrors.end())
    return;
  Mirror &mirror = found->second;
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
  driver.copyToHost(host, found->second.memory, found->second.bytes, stream);
  driver.streamSynchronize(stream);
  found->second.newest = Newest::Both;
}

} // namespace nc::cuda
