// What accesses would cost on hardware, and the report of it.
#pragma once

#include "test/ptxsim/machine/Block.h"

namespace ptxsim {

/// One request of a warp, in which each lane moves `bytes`.
void countGlobal(Counts &counts, Use use, Mask lanes, const Lanes<uint64_t> &address,
                 unsigned bytes);
void countShared(Counts &counts, Mask lanes, const Lanes<uint64_t> &address, unsigned bytes);

/// The JSON that docs/simulator.md describes.
std::string reportCounters(const std::vector<std::shared_ptr<Kernel>> &kernels);

} // namespace ptxsim
