// The functions of the stand-in libnccl.so.2. They serve one thread of each process.
#include "test/ptxsim/nccl/Communicator.h"

#include <functional>
#include <map>
#include <memory>
#include <random>
#include <utility>

namespace ptxsim::nccl {
namespace {

constexpr std::string_view IdPrefix = "ptxsim-nccl-";

std::map<Communicator *, std::unique_ptr<Communicator>> communicators;
std::string lastError;
int groupDepth = 0;
std::map<Communicator *, std::vector<Call>> grouped;

Result guarded(const char *call, const std::function<void()> &body) {
  try {
    body();
    return Result::Success;
  } catch (const Refusal &refusal) {
    lastError = refusal.what();
    fmt::print(stderr, "ptxsim: {}: {}\n", call, lastError);
    return refusal.result;
  }
}

Communicator &live(Communicator *handle) {
  if (!communicators.contains(handle))
    refuse(Result::InvalidArgument, "the communicator is not a live one");
  return *handle;
}

template <typename T> T &output(T *pointer) {
  if (!pointer)
    refuse(Result::InvalidArgument, "the pointer for the result is null");
  return *pointer;
}

Result collective(const char *name, Communicator *communicator, const Call &call) {
  return guarded(name, [&] {
    live(communicator).check(call);
    if (groupDepth > 0)
      grouped[communicator].push_back(call);
    else
      communicator->enqueue({call});
  });
}

Result close(const char *name, Communicator *communicator, bool aborts) {
  return guarded(name, [&] {
    live(communicator);
    if (grouped.erase(communicator) && !aborts)
      refuse(Result::InvalidUsage, "a group of its calls has not ended");
    communicators.extract(communicator).mapped()->close(aborts);
  });
}

} // namespace

Result ncclGetVersion(int *version) {
  return guarded(__func__, [&] { output(version) = 22809; });
}

const char *ncclGetErrorString(Result result) {
  constexpr const char *Texts[] = {
      "no error",         "unhandled cuda error", "unhandled system error", "internal error",
      "invalid argument", "invalid usage",        "remote process exited"};
  auto index = static_cast<size_t>(result);
  return index < std::size(Texts) ? Texts[index] : "unknown result code";
}

const char *ncclGetLastError(Communicator *unused) { return lastError.c_str(); }

Result ncclGetUniqueId(UniqueId *id) {
  return guarded(__func__, [&] {
    std::random_device random;
    output(id) = {};
    fmt::format("{}{:x}-{:x}", IdPrefix, random(), random()).copy(id->bytes, sizeof id->bytes);
  });
}

Result ncclCommInitRank(Communicator **communicator, int ranks, UniqueId id, int rank) {
  return guarded(__func__, [&] {
    output(communicator) = nullptr;
    std::string name(id.bytes, sizeof id.bytes);
    if (!name.starts_with(IdPrefix))
      refuse(Result::InvalidArgument, "the id is not from ncclGetUniqueId");
    if (rank < 0 || rank >= ranks)
      refuse(Result::InvalidArgument, "the rank {} is not one of {}", rank, ranks);
    auto made = std::make_unique<Communicator>(name, rank, ranks);
    *communicator = made.get();
    communicators[*communicator] = std::move(made);
  });
}

Result ncclCommDestroy(Communicator *communicator) { return close(__func__, communicator, false); }
Result ncclCommAbort(Communicator *communicator) { return close(__func__, communicator, true); }

Result ncclCommGetAsyncError(Communicator *communicator, Result *error) {
  return guarded(__func__, [&] {
    const std::optional<Refusal> &failure = live(communicator).failure;
    output(error) = failure ? failure->result : Result::Success;
    if (failure)
      lastError = failure->what();
  });
}

Result ncclGroupStart() {
  ++groupDepth;
  return Result::Success;
}

Result ncclGroupEnd() {
  return guarded(__func__, [] {
    if (groupDepth == 0)
      refuse(Result::InvalidUsage, "no group has been started");
    if (--groupDepth == 0)
      for (auto &[communicator, calls] : std::exchange(grouped, {}))
        communicator->enqueue(calls);
  });
}

Result ncclAllReduce(uint64_t from, uint64_t to, size_t count, int type, int op,
                     Communicator *communicator, Stream *stream) {
  return collective(__func__, communicator,
                    {Call::AllReduce, from, to, count, type, op, 0, stream});
}

Result ncclReduceScatter(uint64_t from, uint64_t to, size_t partCount, int type, int op,
                         Communicator *communicator, Stream *stream) {
  return collective(__func__, communicator,
                    {Call::ReduceScatter, from, to, partCount, type, op, 0, stream});
}

Result ncclReduce(uint64_t from, uint64_t to, size_t count, int type, int op, int root,
                  Communicator *communicator, Stream *stream) {
  return collective(__func__, communicator,
                    {Call::Reduce, from, to, count, type, op, root, stream});
}

Result ncclAllGather(uint64_t from, uint64_t to, size_t partCount, int type,
                     Communicator *communicator, Stream *stream) {
  return collective(__func__, communicator,
                    {Call::AllGather, from, to, partCount, type, Sum, 0, stream});
}

Result ncclBroadcast(uint64_t from, uint64_t to, size_t count, int type, int root,
                     Communicator *communicator, Stream *stream) {
  return collective(__func__, communicator,
                    {Call::Broadcast, from, to, count, type, Sum, root, stream});
}

} // namespace ptxsim::nccl
