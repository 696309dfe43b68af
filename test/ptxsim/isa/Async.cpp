// cp.async and mbarrier.
#include "test/ptxsim/isa/Async.h"

#include "test/ptxsim/machine/Counters.h"

namespace ptxsim {

constexpr int64_t MaxCount = (1 << 20) - 1;

Mbarrier &findMbarrier(Warp &warp, unsigned lane, uint64_t address) {
  Block &block = *warp.block;
  auto found = block.mbarriers.find(address);
  if (found == block.mbarriers.end() || !found->second.valid)
    fail(Status::LaunchFailed, "no mbarrier has been made at shared byte {}", address - SharedBase);
  if (Access writer = block.shared.lastWriter(address); writer.pc != found->second.initPc)
    fail(Status::LaunchFailed, "the mbarrier at shared byte {} was overwritten at {}",
         address - SharedBase, block.kernel.describe(writer.pc));
  block.shared.read(warp.viewer(lane), warp.access(lane), address, 8);
  return found->second;
}

void expectBytes(Mbarrier &barrier, int64_t bytes) {
  barrier.bytes += bytes;
  if (std::abs(barrier.bytes) > MaxCount)
    fail(Status::LaunchFailed, "the mbarrier's count of bytes, {}, is out of range", barrier.bytes);
  if (barrier.pending || barrier.bytes)
    return;
  barrier.completed = barrier.gathering;
  barrier.completed[barrier.agent] = barrier.epoch++;
  barrier.pending = barrier.expected;
  ++barrier.phase;
}

namespace {

void arrive(Mbarrier &barrier, int64_t count) {
  if (count < 1 || count > barrier.pending)
    fail(Status::LaunchFailed, "{} arrivals at an mbarrier whose phase has room for {}", count,
         barrier.pending);
  barrier.pending -= count;
  expectBytes(barrier, 0);
}

/// In shared memory, whether or not the instruction names that space.
Address sharedAddress(Decoder &d) {
  bool generic = d.choose({"shared", "shared::cta", "shared::cluster"}) < 0;
  Address address = d.address();
  address.offset -= generic ? windowOf(Space::Shared) : 0;
  return address;
}

ActionPtr initialize(Decoder &d, bool valid) {
  Address address = sharedAddress(d);
  Reg count = valid ? d.source(B32) : Reg{};
  return act([=](Warp &warp, Mask lanes) {
    Block &block = *warp.block;
    forLanes(lanes, [&](unsigned lane) {
      uint64_t at = address.of(warp, lane), opaque = ~uint64_t{0};
      Mbarrier &barrier = valid ? block.mbarriers[at] : findMbarrier(warp, lane, at);
      block.shared.write(warp.viewer(lane), warp.access(lane), at, 8, &opaque);
      barrier.valid = valid;
      if (!valid)
        return;
      if (!barrier.agent)
        barrier.agent = FirstMbarrierAgent + block.mbarriers.size() - 1;
      if (barrier.agent >= Agents)
        fail(Status::NotSupported, "more than {} mbarriers", Agents - FirstMbarrierAgent);
      barrier.pending = barrier.expected = warp.at(count)[lane];
      if (barrier.expected < 1 || barrier.expected > MaxCount)
        fail(Status::LaunchFailed, "an mbarrier cannot expect {} arrivals", barrier.expected);
      barrier.initPc = warp.pc;
      barrier.phase = barrier.bytes = 0;
      barrier.gathering = barrier.completed = {};
    });
  });
}

ActionPtr arrival(Decoder &d) {
  bool releases = d.choose({"release", "relaxed"}) != 1, expects = d.take("expect_tx");
  if (expects)
    d.requireTarget(90);
  Reg state = d.peek().kind == Term::Address ? Reg{} : d.list(1, B64)[0];
  Address address = sharedAddress(d);
  Reg amount = expects || !d.atEnd() ? d.source(B32) : Reg{};
  return act([=](Warp &warp, Mask lanes) {
    forLanes(lanes, [&](unsigned lane) {
      Mbarrier &barrier = findMbarrier(warp, lane, address.of(warp, lane));
      int64_t value = amount ? warp.at(amount)[lane] : 1;
      warp.setValue(state, lane, barrier.phase);
      if (releases)
        warp.release(barrier.gathering);
      if (expects)
        expectBytes(barrier, value);
      arrive(barrier, expects ? 1 : value);
    });
  });
}

/// try_wait may suspend the thread, and here always does until the phase ends.
ActionPtr wait(Decoder &d, bool suspends) {
  if (suspends)
    d.requireTarget(90);
  bool acquires = d.choose({"acquire", "relaxed"}) != 1, parity = d.take("parity");
  Reg result = d.result(Predicate);
  Address address = sharedAddress(d);
  Reg phase = d.source(parity ? B32 : B64);
  if (suspends && !d.atEnd())
    d.source(B32);
  return act([=](Warp &warp, Mask lanes) {
    Mask over = 0;
    Mbarrier *barrier = nullptr;
    uint64_t known = 0;
    for (Mask left = lanes; left; left &= left - 1) {
      unsigned lane = std::countr_zero(left);
      uint64_t at = address.of(warp, lane), awaited = warp.value(phase, lane);
      if (parity && awaited > 1)
        fail(Status::LaunchFailed, "a parity is 0 or 1, not {}", awaited);
      // One check serves the lanes that share a barrier; the last is the least likely its maker.
      bool fresh = !barrier || at != known || left == 1u << lane;
      if (fresh)
        barrier = &findMbarrier(warp, lane, known = at);
      if (!((barrier->phase ^ awaited) & 1)) {
        if (suspends)
          return Flow::Stall;
        continue;
      }
      over |= 1u << lane;
      if (fresh && acquires)
        warp.clock.join(barrier->completed);
      barrier->observed = barrier->epoch - 1;
    }
    warp.setPredicate(result, lanes, over);
    return Flow::Next;
  });
}

ActionPtr mbarrier(Decoder &d) {
  d.requireTarget(80);
  d.expect("b64");
  d.choose({"cta", "cluster"});
  enum { Init, Invalidate, Arrive, TestWait, TryWait, Expect };
  int kind = d.chooseOne({"init", "inval", "arrive", "test_wait", "try_wait", "expect_tx"});
  if (kind <= Invalidate)
    return initialize(d, kind == Init);
  if (kind == Arrive)
    return arrival(d);
  if (kind != Expect)
    return wait(d, kind == TryWait);
  d.requireTarget(90);
  d.take("relaxed");
  Address address = sharedAddress(d);
  return act([address, bytes = d.source(B32)](Warp &warp, Mask lanes) {
    forLanes(lanes, [&](unsigned lane) {
      expectBytes(findMbarrier(warp, lane, address.of(warp, lane)), warp.at(bytes)[lane]);
    });
  });
}

ActionPtr copy(Decoder &d) {
  bool onlyL2 = d.chooseOne({"ca", "cg"});
  d.chooseOne({"shared", "shared::cta"});
  d.expect("global");
  d.choose({"L2::64B", "L2::128B", "L2::256B"});
  bool hinted = d.take("L2::cache_hint");
  Address to = d.address(), from = d.address();
  unsigned bytes = d.immediate();
  if (bytes != 16 && (onlyL2 || (bytes != 4 && bytes != 8)))
    d.refuse("the size is 16, or with .ca also 4 or 8");
  // A count of the bytes to read, or a predicate that says to read none.
  Reg limit;
  if (d.operandCount() > 3u + hinted)
    limit = d.peek().kind == Term::Register ? d.place(d.next(), Predicate, true) : d.source(B32);
  if (hinted)
    d.source(B64);
  return act([=](Warp &warp, Mask lanes) {
    Block &block = *warp.block;
    Lanes<uint64_t> targets = to.of(warp), sources = from.of(warp);
    PendingCopy pending{lanes, warp.pc, bytes, {}, warp.copyGroups};
    Mask reading = 0;
    forLanes(lanes, [&](unsigned lane) {
      uint32_t count = bytes;
      if (limit)
        count = limit.bits > 1                      ? warp.at(limit)[lane]
                : warp.predicate(limit) >> lane & 1 ? 0
                                                    : bytes;
      if (count > bytes)
        fail(Status::IllegalInstruction, "reads {} bytes for a copy of {}", count, bytes);
      if (count && sources[lane] % bytes)
        fail(Status::MisalignedAddress, "misaligned: {} bytes at global address {:#x}", bytes,
             sources[lane]);
      char data[16] = {};
      block.global.transfer(warp.viewer(lane), warp.access(lane), Use::Read, sources[lane], count,
                            data);
      block.shared.write(warp.viewer(lane), {InFlight, warp.index, SeveralLanes, warp.pc},
                         targets[lane], bytes, data);
      pending.address[lane] = targets[lane];
      reading |= Mask{count != 0} << lane;
    });
    warp.copies.push_back(pending);
    if (Counts *counts = warp.counts()) {
      countGlobal(*counts, Use::Read, reading, sources, bytes);
      countShared(*counts, lanes, targets, bytes);
    }
  });
}

/// Ends the copies of `lanes` but for their `allowed` newest groups; -1 also ends the uncommitted.
/// `record(lane)` says who now counts as their writer.
template <typename F> void finishCopies(Warp &warp, Mask lanes, int64_t allowed, F record) {
  for (PendingCopy &copy : warp.copies)
    forLanes(copy.lanes & lanes, [&](unsigned lane) {
      if (copy.group[lane] + allowed >= warp.copyGroups[lane])
        return;
      Access access = record(lane);
      access.pc = copy.pc;
      warp.block->shared.complete(access, copy.address[lane], copy.bytes);
      copy.lanes &= ~(1u << lane);
    });
  std::erase_if(warp.copies, [](const PendingCopy &copy) { return !copy.lanes; });
}

ActionPtr arriveAfterCopies(Decoder &d) {
  d.expect("arrive");
  d.expect("b64");
  bool counted = d.take("noinc");
  return act([counted, address = sharedAddress(d)](Warp &warp, Mask lanes) {
    forLanes(lanes, [&](unsigned lane) {
      Mbarrier &barrier = findMbarrier(warp, lane, address.of(warp, lane));
      finishCopies(warp, 1u << lane, -1,
                   [&](unsigned) { return Access{barrier.epoch, barrier.agent, SeveralLanes}; });
      if (counted)
        arrive(barrier, 1);
    });
  });
}

} // namespace

ActionPtr decodeAsync(Decoder &d) {
  if (d.mnemonic == "mbarrier")
    return mbarrier(d);
  if (d.mnemonic != "cp")
    return nullptr;
  d.requireTarget(80);
  d.expect("async");
  if (d.take("bulk"))
    return decodeBulk(d);
  if (d.take("mbarrier"))
    return arriveAfterCopies(d);
  if (d.take("commit_group"))
    return act([](Warp &warp, Mask lanes) {
      forLanes(lanes, [&](unsigned lane) { ++warp.copyGroups[lane]; });
    });
  int wait = d.choose({"wait_group", "wait_all"});
  if (wait < 0)
    return copy(d);
  return act([allowed = wait ? -1 : static_cast<int64_t>(d.immediate())](Warp &warp, Mask lanes) {
    finishCopies(warp, lanes, allowed, [&](unsigned lane) { return warp.access(lane); });
  });
}

} // namespace ptxsim
