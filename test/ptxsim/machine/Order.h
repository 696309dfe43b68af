// Which accesses are ordered before which, by vector clocks.
//
// An agent is anything that makes accesses in sequence. It numbers them with epochs, from 1. A
// warp's clock holds, for every agent, the last epoch that the warp knows to be over.
//
//   agent                     an epoch is           and is learnt through
//   a warp                    a stretch of code     barriers and mbarriers
//   a warpgroup's wgmma       a commit group        wgmma.wait_group
//   a warp's bulk stores      one store             cp.async.bulk.wait_group
//   an mbarrier's copies      a phase               waiting for that phase
//
// Clocks travel through barriers, so knowledge is passed on. Data moves when an instruction is
// issued, but nobody may touch it before their clock says so: as if it finished as late as allowed.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

namespace ptxsim {

constexpr unsigned FirstWgmmaAgent = 32, FirstBulkAgent = 40, ReadingAgents = 64;
/// Not agents: how much of each warp's work a proxy fence has shown to the asynchronous units.
constexpr unsigned FirstFence = 64;
constexpr unsigned FirstMbarrierAgent = 96, Agents = 192;

struct Clock : std::array<uint32_t, Agents> {
  void join(const Clock &other) {
    for (unsigned i = 0; i < Agents; ++i)
      (*this)[i] = std::max((*this)[i], other[i]);
  }
};

/// In place of a lane: the warp as one (ldmatrix), or several lanes on their own.
constexpr unsigned WholeWarp = 32, SeveralLanes = 33;
/// The epoch of a cp.async that nobody has waited for.
constexpr uint32_t InFlight = ~0u;
constexpr unsigned MaxInstructions = 1 << 18;

struct Access {
  /// 0 if there was none.
  uint32_t epoch;
  uint32_t agent : 8, lane : 6, pc : 18;
};

/// Who is about to make an access.
struct Viewer {
  const Clock &clock;
  unsigned warp, lane;

  bool follows(Access earlier) const {
    return earlier.epoch <= clock[earlier.agent] ||
           (earlier.agent == warp && (earlier.lane == lane || earlier.lane == WholeWarp));
  }
};

} // namespace ptxsim
