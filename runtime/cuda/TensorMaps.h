// The descriptors through which Hopper's copy engine reads a launch's tensors.
#pragma once

#include "runtime/cuda/Driver.h"
#include "runtime/format/Artifact.h"

#include <map>
#include <span>

namespace nc::cuda {

class TensorMaps {
public:
  explicit TensorMaps(Stream stream) : stream(stream) {}

  /// The device address of a phase's maps, for launches that have `each` of `pointers`. They are
  /// encoded and uploaded on first use.
  Address find(const KernelPhase &phase, std::span<const Address> pointers, size_t each);

  size_t size() const { return known.size(); }
  /// Nothing that is queued or recorded may use the maps.
  void clear() { known.clear(); }

private:
  Stream stream;
  std::map<std::pair<const KernelPhase *, std::vector<Address>>, Owned<Address>> known;
};

} // namespace nc::cuda
