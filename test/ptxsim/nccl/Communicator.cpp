#include "test/ptxsim/nccl/Communicator.h"

#include <algorithm>
#include <cstring>

namespace ptxsim::nccl {
namespace {

constexpr const char *Names[] = {"ncclAllReduce", "ncclReduceScatter", "ncclReduce",
                                 "ncclAllGather", "ncclBroadcast"};
constexpr int TypeBytes[] = {1, 1, 4, 4, 8, 8, 2, 4, 8, 2, 1, 1};
constexpr size_t MostCallsInGroup = 2048;

void cuda(Status status) {
  if (status != Status::Success)
    refuse(Result::UnhandledCudaError, "{}", ptxsimLastError());
}

bool sums(const Call &call) { return call.kind <= Call::Reduce; }
uint64_t bytesOf(const Call &call) { return call.count * TypeBytes[call.type]; }

template <typename T> void add(char *sum, const char *term, size_t count) {
  for (size_t i = 0; i < count; ++i)
    reinterpret_cast<T *>(sum)[i] += reinterpret_cast<const T *>(term)[i];
}

} // namespace

Communicator::Communicator(const std::string &name, int rank, int ranks)
    : rank(rank), ranks(ranks) {
  int device = 0;
  cuda(cuCtxGetDevice(&device));
  cuda(cuCtxGetCurrent(&context));
  links.emplace(name, rank, ranks);
  requireAgreement(fmt::format("ncclCommInitRank for {} ranks", ranks));
  // NCCL takes ranks that differ in this variable to be on different hosts.
  const char *host = std::getenv("NCCL_HOSTID");
  std::vector<std::string> places = links->gather(fmt::format("{} {}", device, host ? host : ""));
  for (auto place = places.begin(); place != places.end(); ++place)
    if (auto first = std::find(places.begin(), place, *place); first != place)
      refuse(Result::InvalidUsage, "ranks {} and {} have the same GPU", first - places.begin(),
             place - places.begin());
  cuda(cuEventCreate(&previous, 0));
}

Communicator::Range Communicator::readBy(const Call &call) const {
  if (call.kind == Call::Broadcast && rank != call.root)
    return {};
  return {call.from, bytesOf(call) * (call.kind == Call::ReduceScatter ? ranks : 1)};
}

Communicator::Range Communicator::writtenBy(const Call &call) const {
  if (call.kind == Call::Reduce && rank != call.root)
    return {};
  return {call.to, bytesOf(call) * (call.kind == Call::AllGather ? ranks : 1)};
}

void Communicator::check(const Call &call) const {
  Context *current = nullptr;
  if (cuCtxGetCurrent(&current) != Status::Success || current != context)
    refuse(Result::InvalidUsage, "the communicator's context is not current");
  if (call.type < 0 || call.type >= std::ssize(TypeBytes))
    refuse(Result::InvalidArgument, "there is no type {}", call.type);
  if (call.root < 0 || call.root >= ranks)
    refuse(Result::InvalidArgument, "the root {} is not one of {} ranks", call.root, ranks);
  if (sums(call) && (call.op != Sum || (call.type != Float32 && call.type != Int32)))
    refuse(Result::InvalidArgument, "only sums of ncclFloat32 and ncclInt32 are simulated");
  Range read = readBy(call), written = writtenBy(call);
  for (Range range : {read, written}) {
    if (range.bytes && !range.start)
      refuse(Result::InvalidArgument, "a buffer is null");
    if (range.start % TypeBytes[call.type] != 0)
      refuse(Result::InvalidArgument, "{:#x} is not aligned to its elements", range.start);
  }
  uint64_t ownPart = rank * bytesOf(call);
  bool inPlace = call.from + (call.kind == Call::ReduceScatter ? ownPart : 0) ==
                 call.to + (call.kind == Call::AllGather ? ownPart : 0);
  if (read.overlaps(written) && !inPlace)
    refuse(Result::InvalidArgument, "the buffers overlap, but not as an in-place call's must");
}

void Communicator::enqueue(const std::vector<Call> &group) {
  if (group.size() > MostCallsInGroup)
    refuse(Result::InvalidUsage, "a group has over {} calls", MostCallsInGroup);
  for (size_t i = 0; i < group.size(); ++i)
    for (size_t j = 0; j < group.size(); ++j)
      if (Range written = writtenBy(group[i]);
          i != j && (written.overlaps(readBy(group[j])) || written.overlaps(writtenBy(group[j]))))
        refuse(Result::InvalidUsage, "call {} of a group writes what call {} uses", i + 1, j + 1);
  for (size_t i = 0; i < group.size(); ++i) {
    const Call &call = group[i];
    Range read = readBy(call), written = writtenBy(call);
    char *staging = stage(std::max({read.bytes, written.bytes, uint64_t{1}}));
    cuda(cuStreamWaitEvent(call.stream, previous, 0));
    cuda(cuMemcpyDtoHAsync_v2(staging, read.start, read.bytes, call.stream));
    queue.push_back(
        {call,
         fmt::format("{} of {} elements of type {} with root {}, call {} of {}", Names[call.kind],
                     call.count, call.type, call.root, i + 1, group.size()),
         staging});
    cuda(cuLaunchHostFunc(call.stream, runNext, this));
    cuda(cuMemcpyHtoDAsync_v2(written.start, staging, written.bytes, call.stream));
    cuda(cuEventRecord(previous, call.stream));
  }
}

char *Communicator::stage(size_t bytes) {
  if (bytes > stagingBytes) {
    void *grown = nullptr;
    cuda(cuMemHostAlloc(&grown, 2 * bytes, 0));
    stagings.push_back(grown);
    stagingBytes = 2 * bytes;
  }
  return static_cast<char *>(stagings.back());
}

void Communicator::requireAgreement(const std::string &description) const {
  std::vector<std::string> all = links->gather(description);
  for (size_t peer = 1; peer < all.size(); ++peer)
    if (all[peer] != all[0])
      refuse(Result::InvalidUsage, "rank 0 is at {}, but rank {} is at {}", all[0], peer,
             all[peer]);
}

void Communicator::meet(const Queued &queued) const {
  const Call &call = queued.call;
  requireAgreement(queued.description);
  std::vector<std::string> inputs = links->gather({queued.staging, readBy(call).bytes});
  uint64_t bytes = bytesOf(call);
  if (call.kind == Call::Broadcast) {
    inputs[call.root].copy(queued.staging, bytes);
  } else if (call.kind == Call::AllGather) {
    for (int peer = 0; peer < ranks; ++peer)
      inputs[peer].copy(queued.staging + peer * bytes, bytes);
  } else {
    uint64_t offset = call.kind == Call::ReduceScatter ? rank * bytes : 0;
    std::memset(queued.staging, 0, bytes);
    for (const std::string &input : inputs)
      (call.type == Float32 ? add<float> : add<uint32_t>)(queued.staging, input.data() + offset,
                                                          call.count);
  }
}

void Communicator::runNext(void *self) {
  auto &communicator = *static_cast<Communicator *>(self);
  try {
    if (communicator.links && !communicator.failure)
      communicator.meet(communicator.queue.front());
  } catch (const Refusal &refusal) {
    communicator.failure = refusal;
  }
  communicator.queue.pop_front();
}

void Communicator::close(bool aborts) {
  if (aborts)
    links.reset();
  cuda(cuEventSynchronize(previous));
  cuda(cuEventDestroy_v2(previous));
  for (void *staging : stagings)
    cuda(cuMemFreeHost(staging));
  try {
    if (links && !failure)
      requireAgreement("ncclCommDestroy");
  } catch (const Refusal &refusal) {
    // The other ranks may abort instead.
    if (refusal.result != Result::RemoteError)
      throw;
  }
}

} // namespace ptxsim::nccl
