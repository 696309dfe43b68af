// Runs entries on ports that may be the caller's memory.
#pragma once

#include "runtime/Executor.h"
#include "runtime/Machine.h"
#include "runtime/cuda/GpuExecutor.h"
#include "runtime/support/Pages.h"

#include <map>

namespace nc {

/// Refuses ports that overlap. A GPU's executor keeps a copy of each address that it meets, and
/// callers' addresses come and go, so there a bound port passes through a buffer that stays.
class BindingExecutor final : public Executor {
public:
  BindingExecutor(const Artifact &artifact, const CpuOptions &options)
      : inner(createExecutor(artifact, options)), stages(isForGpu(artifact)) {}

  /// Notes what a port was last bound to, or null.
  void bind(const Entry &entry, size_t port, void *memory);
  /// The same for memory on the GPU. Gives the address on the host that stands for it, whose pages
  /// are touched only if the value is fetched.
  void *bindOnDevice(const Entry &entry, size_t port, void *memory, uint64_t bytes);
  /// Throws unless the model is for a GPU.
  cuda::GpuExecutor &gpu() const;

  void run(const Entry &entry, std::span<void *const> ports) override;
  uint64_t bytesToPrepare(const Entry &entry) const override {
    return inner->bytesToPrepare(entry);
  }
  void prepare(const Entry &entry) override { inner->prepare(entry); }
  void changed(void *port) override { inner->changed(port); }
  void fetch(void *port) override { inner->fetch(port); }
  void wait() override { inner->wait(); }
  void rest() override { inner->rest(); }

private:
  using Place = std::pair<const Entry *, size_t>;
  void runStaged(const Entry &entry, std::span<void *const> ports);

  std::map<Place, void *> bound;
  std::map<Place, std::vector<char>> buffers;
  std::map<Place, Pages> standIns;
  /// The memory on the GPU that each stand-in in use stands for.
  std::map<void *, void *> lent;
  /// After the buffers, so that its copies from them have ended before they go.
  std::unique_ptr<Executor> inner;
  bool stages;
};

} // namespace nc
