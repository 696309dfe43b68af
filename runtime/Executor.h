// What runs the entries of an artifact: generated code for a CPU or a GPU, or the reference
// interpreter.
#pragma once

#include "runtime/format/Artifact.h"

#include <memory>
#include <span>

namespace nc {

class Executor {
public:
  virtual ~Executor() = default;

  /// The memory that `prepare` would add for this entry, beyond its arguments and results.
  virtual uint64_t bytesToPrepare(const Entry &entry) const { return 0; }
  /// Called once for an entry, before it first runs.
  virtual void prepare(const Entry &entry) {}
  /// `ports` are the arguments and then the results, dense and of the types in the signature. A
  /// result that replaces an argument has that argument's address.
  virtual void run(const Entry &entry, std::span<void *const> ports) = 0;

  // On a GPU, `run` only starts the work, and works on copies of the ports.

  /// Says that the caller has written to a port's memory.
  virtual void changed(void *port) {}
  /// Brings a port's memory up to date, before the caller reads it.
  virtual void fetch(void *port) {}
  /// Returns once all runs have ended.
  virtual void wait() {}

  /// Lets threads that spin for the next run sleep, as the caller has other work for their cores.
  virtual void rest() {}
};

class Peers;
class Profile;

struct CpuOptions {
  /// With 0, `defaultThreadCount()`.
  int64_t threads = 0;
  /// Fills the arena and the workspaces with NaN before each run, to expose reads of stale memory.
  bool poisonArena = false;
  /// Throws from a run that gives a non-finite result, naming the launch where that began.
  bool findNan = false;
  /// Receives the time of every launch. It must outlive the executor.
  Profile *profile = nullptr;
  /// The other ranks, for an artifact that is one rank's part. It must outlive the executor.
  Peers *peers = nullptr;
};

/// Throws if the artifact is inconsistent or not for this machine. It must outlive the executor.
std::unique_ptr<Executor> createCpuExecutor(const Artifact &artifact,
                                            const CpuOptions &options = {});
/// The same for whichever target the artifact has. A GPU has no use for `threads`.
std::unique_ptr<Executor> createExecutor(const Artifact &artifact, const CpuOptions &options = {});

} // namespace nc
