#include "test/ptxsim/machine/GlobalMemory.h"

#include "test/ptxsim/machine/SharedMemory.h"

namespace ptxsim {

uint64_t GlobalMemory::add(uint64_t bytes, bool pinned) {
  auto allocation = std::make_unique<Allocation>(bytes);
  // NaN in every float type. Larger allocations stay untouched, so that they cost nothing.
  if (bytes <= uint64_t{1} << 30)
    std::memset(&allocation->data[0], 0xFF, bytes);
  // The driver promises an alignment of 256 bytes and no more.
  uint64_t address = allocation->address = pinned ? reinterpret_cast<uint64_t>(&allocation->data[0])
                                                  : DeviceBase + made++ * Spacing + 256;
  allocations[address] = std::move(allocation);
  return address;
}

uint64_t GlobalMemory::allocate(uint64_t bytes) {
  uint64_t address = add(bytes, false);
  used += bytes;
  return address;
}

uint64_t GlobalMemory::allocatePinned(uint64_t bytes) { return add(bytes, true); }

bool GlobalMemory::free(uint64_t address, bool pinned) {
  auto found = allocations.find(address);
  if (found == allocations.end() || pinned == isDeviceAddress(address))
    return false;
  used -= pinned ? 0 : found->second->bytes;
  allocations.erase(found);
  recent = nullptr;
  return true;
}

inline GlobalMemory::Allocation *GlobalMemory::lookUp(uint64_t address, uint64_t bytes) {
  if (!recent || address - recent->address >= recent->bytes) [[unlikely]] {
    auto after = allocations.upper_bound(address);
    if (after == allocations.begin())
      return nullptr;
    recent = std::prev(after)->second.get();
  }
  uint64_t offset = address - recent->address;
  return offset <= recent->bytes && bytes <= recent->bytes - offset ? recent : nullptr;
}

char *GlobalMemory::find(uint64_t address, uint64_t bytes) {
  Allocation *allocation = lookUp(address, bytes);
  return allocation ? &allocation->data[address - allocation->address] : nullptr;
}

char *GlobalMemory::access(const Viewer &viewer, Access access, Use use, uint64_t address,
                           unsigned bytes, const void *value) {
  if (address & (bytes - 1))
    fail(Status::MisalignedAddress, "misaligned: {} bytes at global address {:#x}", bytes, address);
  Allocation *allocation = lookUp(address, bytes);
  if (!allocation) {
    if (recent && address - recent->address < Spacing / 2)
      fail(Status::IllegalAddress, "out of range: {} bytes at byte {} of an allocation of {}",
           bytes, address - recent->address, recent->bytes);
    fail(Status::IllegalAddress, "out of range: {:#x} is in no allocation", address);
  }
  uint64_t offset = address - allocation->address;
  char *data = &allocation->data[offset];
  auto follows = [&](Access earlier, uint32_t earlierBlock) {
    return !earlier.epoch || (earlierBlock == block && viewer.follows(earlier));
  };
  auto inherit = [](const Cell &, uint64_t, uint64_t) {};

  auto read = [&](Cell &cell, uint64_t) {
    if (cell.writer.epoch && (use == Use::ReadOnly || !follows(cell.writer, cell.writerBlock)))
      conflict(use, address, cell.writer, cell.writerBlock, "written");
    // One reader is kept: an earlier one for as long as it may still conflict.
    if (follows(cell.reader, cell.readerBlock)) {
      cell.reader = access;
      cell.readerBlock = block;
    } else {
      cell.reader.lane = SeveralLanes;
    }
  };
  auto write = [&](Cell &cell, uint64_t) {
    if (!follows(cell.reader, cell.readerBlock))
      conflict(use, address, cell.reader, cell.readerBlock, "read");
    cell.reader = {};
    if (!follows(cell.writer, cell.writerBlock)) {
      if (use == Use::Atomic && kernel->instructions[cell.writer.pc].role == Role::Atomic) {
        cell.writer.lane = SeveralLanes;
        return;
      }
      if (use == Use::Atomic || cell.writerBlock != block || cell.writer.pc != access.pc ||
          std::memcmp(data, value, bytes) != 0)
        conflict(use, address, cell.writer, cell.writerBlock, "written");
    }
    cell.writer = access;
    cell.writerBlock = block;
  };
  if (use < Use::Write)
    allocation->shadow.visit<false>(generation, offset, bytes, read, inherit);
  else
    allocation->shadow.visit<false>(generation, offset, bytes, write, inherit);
  return data;
}

void GlobalMemory::transfer(const Viewer &viewer, Access record, Use use, uint64_t address,
                            unsigned bytes, char *buffer) {
  while (bytes) {
    unsigned piece = std::min(std::bit_floor(bytes), 1u << std::countr_zero(address | 16));
    char *data = access(viewer, record, use, address, piece, buffer);
    if (use == Use::Write)
      std::memcpy(data, buffer, piece);
    else
      std::memcpy(buffer, data, piece);
    address += piece;
    buffer += piece;
    bytes -= piece;
  }
}

void GlobalMemory::conflict(Use use, uint64_t address, Access earlier, uint32_t earlierBlock,
                            const char *participle) const {
  constexpr const char *Verbs[] = {"reads", "reads as constant", "writes", "updates"};
  fail(Status::LaunchFailed, "race: {} byte {} of an allocation, {} in this launch by {}, {} at {}",
       Verbs[static_cast<int>(use)], address - recent->address, participle,
       earlierBlock == block ? "this block" : fmt::format("block number {}", earlierBlock),
       describeAgent(earlier), kernel->describe(earlier.pc));
}

} // namespace ptxsim
