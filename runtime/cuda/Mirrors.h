// The device's copies of the host's tensors.
#pragma once

#include "runtime/cuda/Driver.h"
#include "runtime/format/Artifact.h"

#include <unordered_map>

namespace nc::cuda {

/// A tensor moves only when the other side asks for it, so parameters and optimizer state stay on
/// the device from step to step. Tensors are known by their address on the host.
class Mirrors {
public:
  /// Runs are queued on `stream`.
  explicit Mirrors(Stream stream);

  bool has(void *host) const { return mirrors.contains(host); }
  /// Allocates on first use.
  Address addressOf(void *host, const TensorInfo &info);
  /// Takes the caller's memory, which holds the value, as the tensor's copy. 0 forgets the tensor.
  void lend(void *host, Address memory, uint64_t bytes);

  /// A changed input starts to travel at once, beside whatever is running.
  void hostWrote(void *host);
  void deviceWrote(void *host);
  /// Makes the tensor current for what is queued next.
  void upload(void *host);
  /// Waits for the device if it has a newer value.
  void download(void *host);

private:
  enum class Newest : uint8_t { Both, Host, Travelling, Device };

  /// A running step still reads an input's own memory, so the next value waits beside it.
  struct Route {
    Owned<void *> pinned;
    Owned<Address> landing;
    Owned<Event> landed, taken;
  };

  struct Mirror {
    Owned<Address> memory;
    uint64_t bytes = 0;
    bool isInput = false;
    Newest newest = Newest::Host;
    std::optional<Route> route;
    /// The caller's memory. If kernels cannot use it, they work on `memory`, and it is copied.
    Address lent = 0;

    Address used() const { return memory ? memory : lent; }
  };

  const Driver &driver = Driver::get();
  Stream stream;
  Owned<Stream> transfers;
  std::unordered_map<void *, Mirror> mirrors;
};

/// An allocation of nothing still gets an address.
Owned<Address> allocate(uint64_t bytes);

} // namespace nc::cuda
