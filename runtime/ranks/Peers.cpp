#include "runtime/ranks/Peers.h"

#include "runtime/format/Artifact.h"
#include "runtime/support/Clock.h"
#include "runtime/support/Error.h"

#include <dlfcn.h>
#include <fmt/core.h>
#include <thread>
#include <unistd.h>

namespace nc {
namespace {

constexpr const char *Library = "libmpi.so.40";
constexpr int ThreadSerialized = 2;
constexpr int AnySource = -1;
/// MPI counts in an int.
constexpr uint64_t MostMessageBytes = 1 << 30;
/// Within a step, a wait is short and only yields. One that lasts longer means that another rank
/// compiles, reads data or saves, which needs the processor more.
constexpr double SecondsBeforeSleeping = 0.02;
constexpr int TestsBetweenSleeps = 16;

void check(int result) {
  if (result != 0)
    throw Error("MPI failed with error " + std::to_string(result));
}

/// Posts one request for each piece that a message can hold.
template <typename Post>
void inPieces(std::mutex &mutex, uint64_t bytes, Peers::Requests &requests, Post post) {
  std::lock_guard lock(mutex);
  for (uint64_t offset = 0; offset < bytes; offset += MostMessageBytes)
    check(post(offset, static_cast<int>(std::min(bytes - offset, MostMessageBytes)),
               &requests.emplace_back()));
}

} // namespace

/// In Open MPI's binary interface every handle is a pointer, and the predefined ones are symbols.
struct Peers::Mpi {
  Mpi() {
    // Version 5's mpirun names the folder of its own library, which may not be the system's.
    const char *folder = std::getenv("OMPI_LIBDIR_LOC");
    std::string own = folder ? fmt::format("{}/{}", folder, Library) : "";
    // Its plug-ins need the library's symbols.
    void *library =
        dlopen(access(own.c_str(), R_OK) == 0 ? own.c_str() : Library, RTLD_NOW | RTLD_GLOBAL);
    if (!library)
      throw Error(std::string("several ranks need Open MPI: ") + dlerror());
    auto find = [&]<typename T>(T &pointer, const char *name) {
      pointer = reinterpret_cast<T>(dlsym(library, name));
      if (!pointer)
        throw Error(std::string(Library) + " lacks " + name);
    };
    find(world, "ompi_mpi_comm_world");
    find(byte, "ompi_mpi_byte");
    find(initThread, "MPI_Init_thread");
    find(finalize, "MPI_Finalize");
    find(commSize, "MPI_Comm_size");
    find(iprobe, "MPI_Iprobe");
    find(recv, "MPI_Recv");
    find(requestFree, "MPI_Request_free");
    find(isend, "MPI_Isend");
    find(irecv, "MPI_Irecv");
    find(ibcast, "MPI_Ibcast");
    find(testall, "MPI_Testall");
  }

  struct Status {
    int source, tag, error, cancelled;
    size_t count;
  };

  void *world, *byte;
  int (*initThread)(int *, char ***, int, int *);
  int (*finalize)();
  int (*commSize)(void *, int *);
  int (*iprobe)(int, int, void *, int *, Status *);
  int (*recv)(void *, int, void *, int, int, void *, Status *);
  int (*requestFree)(void **);
  int (*isend)(const void *, int, void *, int, int, void *, void **);
  int (*irecv)(void *, int, void *, int, int, void *, void **);
  int (*ibcast)(void *, int, void *, int, void *, void **);
  int (*testall)(int, void **, int *, void *);
};

Peers::Peers(const Launcher &launcher) : Launcher(launcher), mpi(std::make_unique<Mpi>()) {
  int provided = 0, joined = 0;
  check(mpi->initThread(nullptr, nullptr, ThreadSerialized, &provided));
  // A library that cannot reach its launcher makes a job of one.
  check(mpi->commSize(mpi->world, &joined));
  if (joined != ranks)
    throw Error(fmt::format("mpirun has started {} ranks, but {} finds {}; it must be the library "
                            "of the same Open MPI, so check LD_LIBRARY_PATH",
                            ranks, Library, joined));
}

Peers::~Peers() = default;

void Peers::finish() { check(mpi->finalize()); }

void Peers::send(int to, Channel channel, const void *data, uint64_t bytes, Requests &requests) {
  inPieces(mutex, bytes, requests, [&](uint64_t offset, int count, void **request) {
    return mpi->isend(static_cast<const char *>(data) + offset, count, mpi->byte, to,
                      static_cast<int>(channel), mpi->world, request);
  });
}

void Peers::receive(int from, Channel channel, void *data, uint64_t bytes, Requests &requests) {
  inPieces(mutex, bytes, requests, [&](uint64_t offset, int count, void **request) {
    return mpi->irecv(static_cast<char *>(data) + offset, count, mpi->byte, from,
                      static_cast<int>(channel), mpi->world, request);
  });
}

void Peers::broadcast(void *data, uint64_t bytes, Requests &requests) {
  inPieces(mutex, bytes, requests, [&](uint64_t offset, int count, void **request) {
    return mpi->ibcast(static_cast<char *>(data) + offset, count, mpi->byte, 0, mpi->world,
                       request);
  });
}

bool Peers::test(Requests &requests) {
  std::lock_guard lock(mutex);
  int done = 1;
  if (!requests.empty())
    check(mpi->testall(static_cast<int>(requests.size()), requests.data(), &done, nullptr));
  if (done)
    requests.clear();
  return done;
}

void Peers::wait(Requests &requests) {
  int64_t start = nanoseconds();
  for (int64_t tests = 1; !test(requests); ++tests) {
    if (tests % TestsBetweenSleeps == 0 && secondsSince(start) > SecondsBeforeSleeping)
      std::this_thread::sleep_for(std::chrono::microseconds(200));
    else
      std::this_thread::yield();
  }
}

std::string Peers::broadcast(std::string text) {
  Requests requests;
  uint64_t size = text.size();
  broadcast(&size, sizeof size, requests);
  wait(requests);
  text.resize(size);
  broadcast(text.data(), size, requests);
  wait(requests);
  return text;
}

std::vector<std::string> Peers::gather(const std::string &text) {
  Requests requests;
  uint64_t size = text.size();
  if (rank > 0) {
    send(0, Channel::Commands, &size, sizeof size, requests);
    send(0, Channel::Commands, text.data(), size, requests);
    wait(requests);
    return {};
  }
  std::vector<std::string> texts{text};
  for (int peer = 1; peer < ranks; ++peer) {
    receive(peer, Channel::Commands, &size, sizeof size, requests);
    wait(requests);
    receive(peer, Channel::Commands, texts.emplace_back(size, '\0').data(), size, requests);
    wait(requests);
  }
  return texts;
}

void Peers::notify(int to) {
  std::lock_guard lock(mutex);
  void *request = nullptr;
  check(mpi->isend(nullptr, 0, mpi->byte, to, static_cast<int>(Channel::Notices), mpi->world,
                   &request));
  check(mpi->requestFree(&request));
}

std::vector<int> Peers::takeNotices() {
  std::lock_guard lock(mutex);
  for (std::vector<int> senders;;) {
    int arrived = 0;
    Mpi::Status status{};
    check(
        mpi->iprobe(AnySource, static_cast<int>(Channel::Notices), mpi->world, &arrived, &status));
    if (!arrived)
      return senders;
    check(mpi->recv(nullptr, 0, mpi->byte, status.source, status.tag, mpi->world, nullptr));
    senders.push_back(status.source);
  }
}

void requirePeers(const Artifact &artifact, const Peers *peers) {
  if (artifact.ranks > 1 && !peers)
    throw Error("the model is rank " + std::to_string(artifact.rank) + "'s part of a job of " +
                std::to_string(artifact.ranks) + "; start it with mpirun");
}

} // namespace nc
