#include "runtime/ranks/GpuExchanges.h"

#include <thread>

namespace nc::cuda {
namespace {

constexpr Result NotReady = 600;
/// NCCL has a limit of 2048 operations for a group.
constexpr int MostCallsInGroup = 1024;

bool areEqualParts(const std::vector<uint64_t> &bounds) {
  for (size_t rank = 0; rank < bounds.size(); ++rank)
    if (bounds[rank] != rank * bounds[1])
      return false;
  return true;
}

} // namespace

GpuExchanges::GpuExchanges(int rank, int ranks, const ShareText &share, Stream kernels)
    : kernels(kernels),
      stream(Owned<Stream>::make(driver.streamCreate, driver.streamDestroy, StreamNonBlocking)),
      communicator(rank, ranks, share, stream) {}

void GpuExchanges::run(const Collective &step,
                       const std::function<Address(const BufferRef &)> &resolve) {
  Owned<Event> &event = events[step.number];
  if (step.kind == Collective::Kind::Wait)
    return driver.streamWaitEvent(kernels, event, 0);
  if (!event)
    event = Owned<Event>::make(driver.eventCreate, driver.eventDestroy, EventDisableTiming);
  driver.eventRecord(event, kernels);
  driver.streamWaitEvent(stream, event, 0);
  callsInGroup = 0;
  communicator.beginGroup();
  for (const Transfer &transfer : step.transfers)
    start(step.kind, transfer, resolve(transfer.from), resolve(transfer.to));
  communicator.endGroup();
  driver.eventRecord(event, stream);
}

void GpuExchanges::start(Collective::Kind kind, const Transfer &transfer, Address from,
                         Address to) {
  const std::vector<uint64_t> &bounds = transfer.bounds;
  bool gathers = kind == Collective::Kind::AllGather;
  if (kind == Collective::Kind::AllReduce) {
    countCall();
    return communicator.allReduce(from, to, transfer.to.bytes, transfer.to.type);
  }
  if (areEqualParts(bounds)) {
    countCall();
    return gathers ? communicator.allGather(from, to, bounds[1])
                   : communicator.reduceScatter(from, to, bounds[1], transfer.to.type);
  }
  // NCCL scatters and gathers only equal parts, so any other part travels on its own.
  for (int owner = 0; owner < communicator.ranks; ++owner) {
    uint64_t bytes = bounds[owner + 1] - bounds[owner];
    if (bytes == 0)
      continue;
    countCall();
    if (gathers)
      communicator.broadcast(from, to + bounds[owner], bytes, owner);
    else
      communicator.reduce(from + bounds[owner], to, bytes, transfer.to.type, owner);
  }
}

void GpuExchanges::countCall() {
  if (++callsInGroup <= MostCallsInGroup)
    return;
  communicator.endGroup();
  communicator.beginGroup();
  callsInGroup = 1;
}

void GpuExchanges::drain() const {
  Result result = NotReady;
  while (result == NotReady) {
    std::this_thread::yield();
    result = driver.streamQuery.unchecked(kernels);
    communicator.checkHealth();
  }
  check(result, driver.streamQuery.name);
}

} // namespace nc::cuda
