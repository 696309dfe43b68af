// Branches, barriers, fences, and exchanges among the lanes of a warp.
#include "test/ptxsim/isa/Decoder.h"

namespace ptxsim {
namespace {

ActionPtr branch(Decoder &d) {
  bool uniform = d.take("uni");
  unsigned target = d.label();
  d.notes.fallsThrough = static_cast<bool>(d.instruction.guard);
  return act([=](Warp &warp, Mask lanes) {
    if (uniform && lanes != warp.paths[0].lanes)
      fail(Status::IllegalInstruction, "divergence: only lanes {:#010x} take the branch", lanes);
    warp.divert(lanes, target);
    return Flow::Moved;
  });
}

ActionPtr branchByIndex(Decoder &d) {
  d.expect("idx");
  d.take("uni");
  Reg index = d.source(B32);
  std::vector<unsigned> targets = d.labels();
  d.notes.fallsThrough = static_cast<bool>(d.instruction.guard);
  return act([=](Warp &warp, Mask lanes) {
    forLanes(lanes, [&](unsigned lane) {
      if (warp.at(index)[lane] >= targets.size())
        fail(Status::IllegalInstruction, "out of range: target {}", warp.at(index)[lane]);
      warp.divert(1u << lane, targets[warp.at(index)[lane]]);
    });
    return Flow::Moved;
  });
}

ActionPtr leave(Decoder &d) {
  d.take("uni");
  d.notes.fallsThrough = static_cast<bool>(d.instruction.guard);
  return act([](Warp &warp, Mask lanes) {
    warp.paths[0].lanes &= ~lanes;
    warp.living &= ~lanes;
    if (!warp.living)
      for (Barrier &barrier : warp.block->barriers)
        if (barrier.arrived)
          warp.block->tryRelease(barrier);
    return Flow::Moved;
  });
}

/// Runs `body(warp, lanes)` once all the lanes that the next operand names are there.
template <typename F> ActionPtr together(Decoder &d, F body) {
  Reg members = d.source(B32);
  return act([=](Warp &warp, Mask lanes) {
    Mask needed = 0, strangers = 0;
    for (unsigned lane = 0; lane < 32; ++lane) {
      Mask named = lanes >> lane & 1 ? warp.at(members)[lane] : 0;
      needed |= named;
      strangers |= lanes & ~named & 1u << lane;
    }
    if (strangers)
      fail(Status::IllegalInstruction, "divergence: lanes {:#010x} are not in the mask", strangers);
    if (needed & warp.living & ~lanes)
      return Flow::Stall;
    body(warp, lanes, warp.at(members));
    return Flow::Next;
  });
}

void arrive(Warp &warp, uint64_t id, uint64_t threads, bool waits, Mask votes) {
  Block &block = *warp.block;
  if (id >= block.barriers.size() || threads % 32 || threads > 32 * block.warps.size())
    fail(Status::IllegalInstruction, "there is no barrier {} of {} threads", id, threads);
  Barrier &barrier = block.barriers[id];
  auto total = [&](unsigned warps) { return warps ? warps : block.warps.size(); };
  if (barrier.arrived && total(barrier.expected) != total(threads / 32))
    fail(Status::LaunchFailed, "barrier {} is in use for {} threads, not {}", id,
         32 * total(barrier.expected), 32 * total(threads / 32));
  if (barrier.arrived >> warp.index & 1)
    fail(Status::LaunchFailed, "race: arrives twice at barrier {} before it completes", id);
  barrier.expected = threads / 32;
  barrier.arrived |= 1u << warp.index;
  barrier.waiting |= Mask{waits} << warp.index;
  barrier.votes += std::popcount(votes & warp.living);
  barrier.voters += std::popcount(warp.living);
  warp.release(barrier.clock);
  block.progressed = true;
  block.tryRelease(barrier);
}

ActionPtr barrier(Decoder &d) {
  if (d.take("warp")) {
    d.expect("sync");
    return together(d,
                    [](Warp &warp, Mask, const Mask *) { warp.clock[warp.index] = warp.epoch++; });
  }
  d.take("cta");
  d.take("aligned");
  d.instruction.aligned = true;
  enum { Sync, Arrive, Reduce };
  enum { Count, All, Any };
  int kind = d.chooseOne({"sync", "arrive", "red"});
  int reduction = kind == Reduce ? d.chooseOne({"popc", "and", "or"}) : -1;
  Reg result = kind == Reduce ? d.result(d.type()) : Reg{};
  Reg id = d.source(B32);
  bool counted = kind == Arrive || d.operandCount() == (kind == Reduce ? 4 : 2);
  Reg threads = counted ? d.source(B32) : Reg{};
  Reg vote = kind == Reduce ? d.source(Predicate) : Reg{};
  return act([=](Warp &warp, Mask lanes) {
    if (!warp.arrived)
      arrive(warp, uniform(warp, id, lanes), threads ? uniform(warp, threads, lanes) : 0,
             kind != Arrive, vote ? warp.predicate(vote) : 0);
    warp.arrived = kind != Arrive && !warp.released;
    if (warp.arrived)
      return Flow::Stall;
    warp.released = false;
    if (reduction == Count)
      assign(warp, result, lanes, [&](unsigned) { return warp.votes; });
    else if (reduction >= All)
      warp.setPredicate(result, lanes,
                        (reduction == Any ? warp.votes : warp.votes == warp.voters) ? AllLanes : 0);
    return Flow::Next;
  });
}

ActionPtr shuffle(Decoder &d) {
  enum { Up, Down, Butterfly, Index };
  d.expect("sync");
  d.expect("b32");
  int mode = d.chooseOne({"up", "down", "bfly", "idx"});
  auto results = d.resultAndPredicate(B32);
  if (!results.first)
    d.refuse("the result must be a register");
  Reg a = d.source(B32), b = d.source(B32), c = d.source(B32);
  return together(d, [=](Warp &warp, Mask lanes, const Mask *) {
    Mask inRange = 0;
    assign(warp, results.first, lanes, [&](int lane) {
      int step = warp.at(b)[lane] & 31, segment = warp.at(c)[lane] >> 8 & 31;
      int limit = (lane & segment) | (warp.at(c)[lane] & 31 & ~segment);
      int from = mode == Up          ? lane - step
                 : mode == Down      ? lane + step
                 : mode == Butterfly ? lane ^ step
                                     : (lane & segment) | (step & ~segment);
      bool valid = mode == Up ? from >= limit : from <= limit;
      inRange |= Mask{valid} << lane;
      from = valid ? from : lane;
      // What an absent lane gives is undefined.
      return lanes >> from & 1 ? warp.at(a)[from] : 0x7FFF7FFFu;
    });
    warp.setPredicate(results.second, lanes, inRange);
  });
}

ActionPtr vote(Decoder &d) {
  d.expect("sync");
  int mode = d.chooseOne({"all", "any", "uni", "ballot"});
  Reg result = d.result(d.type()), a = d.source(Predicate);
  return together(d, [=](Warp &warp, Mask lanes, const Mask *members) {
    Mask votes = warp.predicate(a);
    forLanes(lanes, [&](unsigned lane) {
      Mask voters = members[lane] & lanes, yes = votes & voters;
      if (result.bits != 1)
        return warp.setValue(result, lane, yes);
      bool holds[] = {yes == voters, yes != 0, yes == voters || !yes, false};
      warp.setPredicate(result, 1u << lane, holds[mode] ? AllLanes : 0);
    });
  });
}

ActionPtr reduce(Decoder &d) {
  d.requireTarget(80);
  d.expect("sync");
  int mode = d.chooseOne({"add", "min", "max", "and", "or", "xor"});
  Type type = std::array<Type, 3>{B32, B32, {'s', 32}}[d.chooseOne({"b32", "u32", "s32"})];
  Reg result = d.result(B32), a = d.source(B32);
  return together(d, [=](Warp &warp, Mask lanes, const Mask *members) {
    assign(warp, result, lanes, [&](unsigned lane) -> uint32_t {
      int64_t x = extend(warp.at(a)[lane], type);
      forLanes(members[lane] & lanes & ~(1u << lane), [&](unsigned other) {
        int64_t y = extend(warp.at(a)[other], type);
        x = std::array{x + y, std::min(x, y), std::max(x, y), x & y, x | y, x ^ y}[mode];
      });
      return x;
    });
  });
}

ActionPtr elect(Decoder &d) {
  d.requireTarget(90);
  d.expect("sync");
  auto results = d.resultAndPredicate(B32);
  return together(d, [=](Warp &warp, Mask lanes, const Mask *members) {
    forLanes(lanes, [&](unsigned lane) {
      unsigned leader = std::countr_zero(members[lane] & lanes);
      warp.setValue(results.first, lane, leader);
      warp.setPredicate(results.second, 1u << lane, 1u << leader);
    });
  });
}

ActionPtr fenceTensorMap(Decoder &d) {
  bool acquires = d.chooseOne({"acquire", "release"}) == 0;
  // Only the host makes tensor maps here, and no narrower scope includes it.
  bool seesHost = d.chooseOne({"sys", "gpu", "cluster", "cta"}) == 0;
  if (!acquires)
    return doNothing();
  Address map = d.address();
  if (d.immediate() != 128)
    d.refuse("the size of a tensor map is 128");
  return act([=](Warp &warp, Mask lanes) {
    forLanes(seesHost ? lanes : 0, [&](unsigned lane) {
      warp.block->acquiredMaps.emplace(map.of(warp, lane), warp.access(lane));
    });
  });
}

ActionPtr fence(Decoder &d) {
  if (d.take("proxy")) {
    d.requireTarget(90);
    if (d.take("tensormap::generic"))
      return fenceTensorMap(d);
    d.expect("async");
    if (d.space() == Space::Global)
      return doNothing();
    return act([](Warp &warp, Mask) {
      for (unsigned i = 0; i < 32; ++i)
        warp.clock[FirstFence + i] = std::max(warp.clock[FirstFence + i], warp.clock[i]);
      warp.clock[FirstFence + warp.index] = warp.epoch++;
    });
  }
  // On its own, such a fence orders nothing between threads.
  d.take("mbarrier_init");
  d.choose({"sc", "acq_rel", "acquire", "release"});
  d.chooseOne({"cta", "cluster", "gpu", "gl", "sys"});
  return doNothing();
}

} // namespace

ActionPtr decodeControl(Decoder &d) {
  static const std::map<std::string_view, ActionPtr (*)(Decoder &)> Known{
      {"bra", branch},   {"brx", branchByIndex}, {"ret", leave},    {"exit", leave},
      {"bar", barrier},  {"barrier", barrier},   {"shfl", shuffle}, {"vote", vote},
      {"redux", reduce}, {"elect", elect},       {"fence", fence},  {"membar", fence}};
  if (auto found = Known.find(d.mnemonic); found != Known.end())
    return found->second(d);
  if (d.mnemonic == "trap")
    return act([](Warp &, Mask) { fail(Status::LaunchFailed, "trap"); });
  if (d.mnemonic == "nanosleep") {
    d.source(d.type());
    return doNothing();
  }
  if (d.mnemonic == "activemask") {
    d.expect("b32");
    return act([result = d.result(B32)](Warp &warp, Mask lanes) {
      assign(warp, result, lanes, [&](unsigned) { return lanes; });
    });
  }
  return nullptr;
}

} // namespace ptxsim
