#include "runtime/ranks/Nccl.h"

#include "runtime/support/Error.h"

#include <dlfcn.h>
#include <fmt/core.h>

namespace nc::cuda {
namespace {

constexpr const char *LibraryName = "libnccl.so.2";
/// 2.13, the first with ncclGetLastError.
constexpr int OldestVersion = 21300;

// From nccl.h.
constexpr int Sum = 0;
constexpr int Uint8 = 1;
constexpr int Int32 = 2;
constexpr int Float32 = 7;
struct UniqueId {
  char bytes[128];
};

/// Validation has made sure that only these two are summed.
int summedAs(ElementType type) { return type == ElementType::F32 ? Float32 : Int32; }
size_t summands(uint64_t bytes) { return bytes / 4; }

} // namespace

struct Communicator::Library {
  static const Library &get() {
    static const Library loaded;
    return loaded;
  }

  Library() {
    void *library = dlopen(LibraryName, RTLD_NOW | RTLD_LOCAL);
    if (!library)
      throw Error(fmt::format("several GPUs need NCCL ({}); install it, or add its folder to "
                              "LD_LIBRARY_PATH",
                              dlerror()));
    auto find = [&]<typename T>(T &pointer, const char *name) {
      pointer = reinterpret_cast<T>(dlsym(library, name));
      if (!pointer)
        throw Error(fmt::format("{} lacks {}", LibraryName, name));
    };
    int (*getVersion)(int *) = nullptr;
    find(getVersion, "ncclGetVersion");
    if (int version = 0; getVersion(&version) != 0 || version < OldestVersion)
      throw Error(fmt::format("{} is too old; ncc needs NCCL 2.13 or later", LibraryName));
    find(getErrorString, "ncclGetErrorString");
    find(getLastError, "ncclGetLastError");
    find(getUniqueId, "ncclGetUniqueId");
    find(initRank, "ncclCommInitRank");
    find(destroy, "ncclCommDestroy");
    find(abort, "ncclCommAbort");
    find(getAsyncError, "ncclCommGetAsyncError");
    find(groupStart, "ncclGroupStart");
    find(groupEnd, "ncclGroupEnd");
    find(allReduce, "ncclAllReduce");
    find(reduceScatter, "ncclReduceScatter");
    find(reduce, "ncclReduce");
    find(allGather, "ncclAllGather");
    find(broadcast, "ncclBroadcast");
  }

  const char *(*getErrorString)(int);
  const char *(*getLastError)(void *);
  int (*getUniqueId)(UniqueId *);
  int (*initRank)(void **, int, UniqueId, int);
  int (*destroy)(void *);
  int (*abort)(void *);
  int (*getAsyncError)(void *, int *);
  int (*groupStart)();
  int (*groupEnd)();
  int (*allReduce)(Address, Address, size_t, int, int, void *, Stream);
  int (*reduceScatter)(Address, Address, size_t, int, int, void *, Stream);
  int (*reduce)(Address, Address, size_t, int, int, int, void *, Stream);
  int (*allGather)(Address, Address, size_t, int, void *, Stream);
  int (*broadcast)(Address, Address, size_t, int, int, void *, Stream);
};

Communicator::Communicator(int rank, int ranks, const ShareText &share, Stream stream)
    : rank(rank), ranks(ranks), library(Library::get()), stream(stream) {
  UniqueId id{};
  if (rank == 0)
    check(library.getUniqueId(&id), "ncclGetUniqueId");
  share(std::string(id.bytes, sizeof id.bytes)).copy(id.bytes, sizeof id.bytes);
  check(library.initRank(&handle, ranks, id, rank), "ncclCommInitRank");
}

Communicator::~Communicator() {
  // After a failure, what is queued may wait for a rank that will never come.
  (std::uncaught_exceptions() > 0 ? library.abort : library.destroy)(handle);
}

void Communicator::check(int result, const char *call) const {
  if (result == 0)
    return;
  std::string detail = library.getLastError(handle);
  throw Error(fmt::format("{} failed: {}{}", call, library.getErrorString(result),
                          detail.empty() ? "" : ": " + detail));
}

void Communicator::beginGroup() const { check(library.groupStart(), "ncclGroupStart"); }
void Communicator::endGroup() const { check(library.groupEnd(), "ncclGroupEnd"); }

void Communicator::allReduce(Address from, Address to, uint64_t bytes, ElementType type) const {
  check(library.allReduce(from, to, summands(bytes), summedAs(type), Sum, handle, stream),
        "ncclAllReduce");
}

void Communicator::reduceScatter(Address from, Address to, uint64_t partBytes,
                                 ElementType type) const {
  check(library.reduceScatter(from, to, summands(partBytes), summedAs(type), Sum, handle, stream),
        "ncclReduceScatter");
}

void Communicator::reduce(Address from, Address to, uint64_t bytes, ElementType type,
                          int root) const {
  check(library.reduce(from, rank == root ? to : from, summands(bytes), summedAs(type), Sum, root,
                       handle, stream),
        "ncclReduce");
}

void Communicator::allGather(Address from, Address to, uint64_t partBytes) const {
  check(library.allGather(from, to, partBytes, Uint8, handle, stream), "ncclAllGather");
}

void Communicator::broadcast(Address from, Address to, uint64_t bytes, int root) const {
  check(library.broadcast(rank == root ? from : to, to, bytes, Uint8, root, handle, stream),
        "ncclBroadcast");
}

void Communicator::checkHealth() const {
  int result = 0;
  check(library.getAsyncError(handle, &result), "ncclCommGetAsyncError");
  check(result, "an exchange with the other ranks");
}

} // namespace nc::cuda
