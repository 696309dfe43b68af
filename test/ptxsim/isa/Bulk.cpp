// Bulk copies between global and shared memory, plain and through tensor maps (TMA).
#include "test/ptxsim/isa/Async.h"
#include "test/ptxsim/machine/TensorMap.h"

namespace ptxsim {
namespace {

enum class Direction : uint8_t { Load, Store, Add };

/// One lane's copy, made in pieces of 16 bytes of shared memory.
class Transfer {
public:
  Transfer(Warp &warp, unsigned lane, Direction direction, uint64_t barrierAddress)
      : warp(warp), block(*warp.block), lane(lane), direction(direction) {
    if (direction == Direction::Load) {
      barrier = &findMbarrier(warp, lane, barrierAddress);
      access = barrier->lastCopy = {barrier->epoch, barrier->agent, SeveralLanes, warp.pc};
      return;
    }
    if (!warp.bulkAgent)
      warp.bulkAgent = FirstBulkAgent + block.bulkAgents++;
    if (warp.bulkAgent >= ReadingAgents)
      fail(Status::NotSupported, "bulk stores from over {} warps", ReadingAgents - FirstBulkAgent);
    access = {++warp.bulkEpoch, warp.bulkAgent, SeveralLanes, warp.pc};
    warp.bulkStores.push_back({warp.pc, lane, warp.bulkGroups[lane], warp.bulkEpoch});
  }

  /// Only bytes `first` to `end` of the piece exist in global memory; a load fills the others.
  void piece(uint64_t shared, uint64_t global, unsigned first, unsigned end, Format format,
             bool fillWithNan = false) {
    Viewer viewer = warp.viewer(lane);
    char data[16];
    if (direction == Direction::Load) {
      std::memset(data, fillWithNan ? 0xFF : 0, 16);
      block.global.transfer(viewer, warp.access(lane), Use::Read, global + first, end - first,
                            data + first);
      block.shared.write(viewer, access, shared, 16, data);
    } else if (first < end) {
      std::memcpy(data, block.shared.read<true>(viewer, access, shared, 16), 16);
      if (direction == Direction::Store)
        block.global.transfer(viewer, warp.access(lane), Use::Write, global + first, end - first,
                              data + first);
      else
        add(global + first, end - first, data + first, format);
    }
    total += 16;
    moved += end - first;
  }

  void finish() {
    if (barrier)
      expectBytes(*barrier, -total);
    if (Counts *counts = warp.counts()) {
      ++counts->globalRequests;
      (barrier ? counts->bytesRead : counts->bytesWritten) += moved;
    }
  }

private:
  void add(uint64_t global, unsigned bytes, const char *values, Format format) {
    if (!format.mantissaBits)
      fail(Status::NotSupported, "only sums of f32, f16 and bf16 are simulated");
    for (unsigned size = format.bits() / 8, i = 0; i < bytes; i += size) {
      char *target =
          block.global.access(warp.viewer(lane), warp.access(lane), Use::Atomic, global + i, size);
      uint32_t a = 0, b = 0;
      std::memcpy(&a, target, size);
      std::memcpy(&b, values + i, size);
      a = encodeFloat(format, decodeFloat(format, a) + decodeFloat(format, b));
      std::memcpy(target, &a, size);
    }
  }

  Warp &warp;
  Block &block;
  unsigned lane;
  Direction direction;
  Mbarrier *barrier = nullptr;
  Access access;
  int64_t total = 0, moved = 0;
};

TensorMap readTensorMap(Warp &warp, unsigned lane, uint64_t address) {
  Block &block = *warp.block;
  const char *bytes = block.global.find(address, 128);
  uint64_t offset = address - windowOf(Space::Param);
  if (spaceOf(address) == Space::Param && offset + 128 <= block.launch.parameters.size())
    bytes = block.launch.parameters.data() + offset;
  TensorMap map{.magic = 0};
  if (bytes)
    std::memcpy(&map, bytes, sizeof map);
  if (map.magic != TensorMap::Magic || address % 64)
    fail(Status::IllegalAddress, "no tensor map, aligned to 64, is at the generic address {:#x}",
         address);
  auto [first, last] = block.acquiredMaps.equal_range(address);
  auto precedes = [&](const auto &fence) { return warp.viewer(lane).follows(fence.second); };
  if (spaceOf(address) != Space::Param && std::none_of(first, last, precedes))
    fail(Status::LaunchFailed,
         "race: reads a tensor map in global memory, with no "
         "fence.proxy.tensormap::generic.acquire.sys on it before in this block");
  return map;
}

void copyBox(Transfer &transfer, const TensorMap &map, const int64_t (&corner)[5],
             uint64_t shared) {
  if (shared % 128)
    fail(Status::MisalignedAddress, "misaligned: a box at shared byte {}, not a multiple of 128",
         shared - SharedBase);
  int64_t element = map.elementBytes, rowBytes = map.box[0] * element;
  if (corner[0] * element % 16)
    fail(Status::MisalignedAddress, "misaligned: the box starts at byte {} of its row",
         corner[0] * element);
  if (map.swizzleBytes > 16 && rowBytes != map.swizzleBytes)
    fail(Status::NotSupported, "rows of {} bytes under a swizzle of {} are not simulated", rowBytes,
         map.swizzleBytes);
  Format format = map.type == TensorMap::Float32    ? F32
                  : map.type == TensorMap::Float16  ? F16
                  : map.type == TensorMap::Bfloat16 ? Bf16
                                                    : Format{};
  unsigned counts[5], rows = 1;
  for (unsigned axis = 1; axis < 5; ++axis)
    rows *= counts[axis] = (map.box[axis] + map.step[axis] - 1) / map.step[axis];
  for (unsigned row = 0; row < rows; ++row) {
    uint64_t global = map.address;
    bool inside = true;
    for (unsigned axis = 1, rest = row; axis < 5; rest /= counts[axis++]) {
      uint64_t index = corner[axis] + rest % counts[axis] * map.step[axis];
      inside &= index < map.size[axis];
      global += index * map.stride[axis];
    }
    int64_t length = inside ? map.size[0] * element : 0;
    for (int64_t done = 0; done < rowBytes; done += 16, shared += 16) {
      int64_t start = corner[0] * element + done;
      unsigned first = std::clamp<int64_t>(-start, 0, 16);
      unsigned end = std::clamp<int64_t>(length - start, first, 16);
      // The swizzle moves 16-byte pieces within a row, by the bits of the address above 128.
      uint64_t swizzled = shared ^ (shared >> 7) % (map.swizzleBytes / 16) * 16;
      transfer.piece(swizzled, global + start, first, end, format, map.fillWithNan);
    }
  }
}

ActionPtr waitForStores(Decoder &d) {
  d.take("read");
  return act([allowed = d.immediate()](Warp &warp, Mask lanes) {
    for (PendingBulkStore &store : warp.bulkStores)
      store.done |=
          (lanes >> store.lane & 1) && store.group + allowed < warp.bulkGroups[store.lane];
    for (; !warp.bulkStores.empty() && warp.bulkStores[0].done; warp.bulkStores.pop_front())
      warp.clock[warp.bulkAgent] = warp.bulkStores[0].epoch;
  });
}

ActionPtr copy(Decoder &d) {
  unsigned rank = d.take("tensor") ? 1 + d.chooseOne({"1d", "2d", "3d", "4d", "5d"}) : 0;
  if (rank)
    d.take("tile");
  d.expect("global");
  bool load = d.take("mbarrier::complete_tx::bytes");
  Direction direction = load ? Direction::Load : Direction::Store;
  Format format;
  if (load) {
    d.chooseOne({"shared::cluster", "shared::cta"});
  } else {
    d.expect("shared::cta");
    d.expect("bulk_group");
    if (d.take("reduce")) {
      d.expect("add");
      d.take("noftz");
      format = rank ? Format{} : d.type().format;
      direction = Direction::Add;
      d.instruction.role = Role::Atomic;
    }
  }

  Address shared = load ? d.address() : Address{};
  std::vector<Reg> coordinates;
  if (d.peek().items.size() == 2)
    for (const Term &term : d.peek().items[1].items)
      coordinates.push_back(d.place(term, B32));
  if (coordinates.size() != rank)
    d.refuse(fmt::format("expected {} coordinates", rank));
  Address global = d.address();
  if (!load)
    shared = d.address();
  Reg size = rank ? Reg{} : d.source(B32);
  Address barrier = load ? d.address() : shared;
  if (d.take("L2::cache_hint"))
    d.source(B64);

  return act([=](Warp &warp, Mask lanes) {
    forLanes(lanes, [&](unsigned lane) {
      Transfer transfer(warp, lane, direction, barrier.of(warp, lane));
      uint64_t near = shared.of(warp, lane), far = global.of(warp, lane);
      if (rank) {
        TensorMap map = readTensorMap(warp, lane, far);
        if (map.rank != rank)
          fail(Status::IllegalInstruction, "the tensor map has rank {}", map.rank);
        int64_t corner[5] = {};
        for (unsigned axis = 0; axis < rank; ++axis)
          if ((corner[axis] = get<int32_t>(warp, coordinates[axis], lane)) < 0 && !load)
            fail(Status::IllegalInstruction, "out of range: a store starts at {}", corner[axis]);
        copyBox(transfer, map, corner, near);
      } else {
        uint32_t bytes = warp.at(size)[lane];
        if (bytes % 16 || far % 16)
          fail(Status::MisalignedAddress, "misaligned: {} bytes at global address {:#x}", bytes,
               far);
        for (uint32_t done = 0; done < bytes; done += 16)
          transfer.piece(near + done, far + done, 0, 16, format);
      }
      transfer.finish();
    });
  });
}

} // namespace

ActionPtr decodeBulk(Decoder &d) {
  d.requireTarget(90);
  if (d.take("commit_group"))
    return act([](Warp &warp, Mask lanes) {
      forLanes(lanes, [&](unsigned lane) { ++warp.bulkGroups[lane]; });
    });
  return d.take("wait_group") ? waitForStores(d) : copy(d);
}

} // namespace ptxsim
