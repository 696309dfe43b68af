// What bulk copies need of mbarriers.
#pragma once

#include "test/ptxsim/isa/Decoder.h"

namespace ptxsim {

/// Checks that an mbarrier was made at that shared address, and that the lane can know it.
Mbarrier &findMbarrier(Warp &warp, unsigned lane, uint64_t address);
/// Adds to the bytes that the current phase waits for, and ends the phase if nothing is left.
void expectBytes(Mbarrier &barrier, int64_t bytes);

/// After `cp.async.bulk` or `cp.reduce.async.bulk`.
ActionPtr decodeBulk(Decoder &decoder);

} // namespace ptxsim
