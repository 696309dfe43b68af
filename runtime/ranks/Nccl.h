// NCCL, loaded on first use, so that ncc builds and runs without it.
#pragma once

#include "runtime/cuda/Driver.h"
#include "runtime/format/Artifact.h"

#include <functional>

namespace nc::cuda {

/// Gives each rank the text that rank 0 passes.
using ShareText = std::function<std::string(std::string)>;

/// The GPUs of a job, seen from the one whose context is current. The collectives are queued on
/// one stream, take sizes in bytes, and must be called alike on every rank.
class Communicator {
public:
  /// Returns once every rank has joined. Throws if there is no NCCL.
  Communicator(int rank, int ranks, const ShareText &share, Stream stream);
  ~Communicator();
  Communicator(const Communicator &) = delete;
  Communicator &operator=(const Communicator &) = delete;

  /// NCCL may run the collectives of one group side by side, in one kernel.
  void beginGroup() const;
  void endGroup() const;

  void allReduce(Address from, Address to, uint64_t bytes, ElementType type) const;
  void reduceScatter(Address from, Address to, uint64_t partBytes, ElementType type) const;
  /// Only the root uses `to`.
  void reduce(Address from, Address to, uint64_t bytes, ElementType type, int root) const;
  void allGather(Address from, Address to, uint64_t partBytes) const;
  /// Only the root uses `from`.
  void broadcast(Address from, Address to, uint64_t bytes, int root) const;

  /// Throws if a queued collective has failed, as when the network does. It would never end.
  void checkHealth() const;

  const int rank;
  const int ranks;

private:
  struct Library;
  void check(int result, const char *call) const;

  const Library &library;
  Stream stream;
  void *handle = nullptr;
};

} // namespace nc::cuda
