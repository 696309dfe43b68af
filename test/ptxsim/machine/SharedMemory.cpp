#include "test/ptxsim/machine/SharedMemory.h"

namespace ptxsim {

void SharedMemory::write(const Viewer &viewer, Access access, uint64_t address, unsigned bytes,
                         const void *value) {
  uint64_t offset = locate(address, bytes);
  visit<true>(offset, bytes, [&](Cell &cell, uint64_t index) {
    // Compilers let several threads store one value from one instruction, which is harmless.
    if (!viewer.follows(cell.writer) &&
        (cell.writer.pc != access.pc || cell.writer.agent >= FirstWgmmaAgent ||
         std::memcmp(&data[offset], value, bytes) != 0))
      conflict("writes", address, cell.writer, "written");
    checkReaders(viewer, cell, index, address);
    cell.writer = access;
    cell.readers = 0;
  });
  if (bytes == 16)
    std::memcpy(&data[offset], value, 16);
  else
    std::memcpy(&data[offset], value, bytes);
}

char *SharedMemory::update(const Viewer &viewer, Access access, uint64_t address, unsigned bytes) {
  uint64_t offset = locate(address, bytes);
  visit<false>(offset, bytes, [&](Cell &cell, uint64_t index) {
    Access record = access;
    if (!cell.writer.epoch || !viewer.follows(cell.writer)) {
      if (!cell.writer.epoch || kernel->instructions[cell.writer.pc].role != Role::Atomic)
        conflict("updates", address, cell.writer, "written");
      record.lane = SeveralLanes;
    }
    checkReaders(viewer, cell, index, address);
    cell.writer = record;
  });
  return &data[offset];
}

void SharedMemory::complete(Access access, uint64_t address, unsigned bytes) {
  visit<false>(locate(address, bytes), bytes, [&](Cell &cell, uint64_t) { cell.writer = access; });
}

Access SharedMemory::lastWriter(uint64_t address) {
  Access writer{};
  visit<false>(locate(address, 8), 8, [&](Cell &cell, uint64_t) { writer = cell.writer; });
  return writer;
}

void SharedMemory::checkReaders(const Viewer &viewer, const Cell &cell, uint64_t index,
                                uint64_t address) const {
  for (uint64_t left = cell.readers; left; left &= left - 1) {
    Access reader = reads[std::countr_zero(left) * shadow.cellCount() + index];
    if (!viewer.follows(reader))
      conflict("writes", address, reader, "read");
  }
}

void SharedMemory::requireNoFence(uint64_t address, Access writer) const {
  if (kernel->instructions[writer.pc].role == Role::Store)
    fail(Status::LaunchFailed,
         "race: reads shared byte {} through the async proxy, with no fence.proxy.async since "
         "it was written by {} at {}",
         address - SharedBase, describeAgent(writer), kernel->describe(writer.pc));
}

void SharedMemory::badAddress(uint64_t address, unsigned bytes) const {
  auto offset = static_cast<int64_t>(address - SharedBase);
  if (offset & (bytes - 1))
    fail(Status::MisalignedAddress, "misaligned: {} bytes at shared byte {}", bytes, offset);
  fail(Status::IllegalAddress, "out of range: {} bytes at shared byte {} of {}", bytes, offset,
       size);
}

void SharedMemory::conflict(const char *verb, uint64_t address, Access earlier,
                            const char *participle) const {
  if (!earlier.epoch)
    fail(Status::LaunchFailed, "{} shared byte {}, which nothing has written", verb,
         address - SharedBase);
  bool async = earlier.epoch == InFlight || earlier.agent >= FirstWgmmaAgent;
  fail(Status::LaunchFailed, "race: {} shared byte {}, with no {} since it was {} by {} at {}",
       verb, address - SharedBase, async ? "wait" : "barrier", participle, describeAgent(earlier),
       kernel->describe(earlier.pc));
}

std::string describeAgent(Access access) {
  unsigned agent = access.agent, lane = access.lane;
  if (agent >= FirstBulkAgent)
    return "an asynchronous copy";
  if (agent >= FirstWgmmaAgent)
    return fmt::format("warpgroup {}", agent - FirstWgmmaAgent);
  return lane < 32 ? fmt::format("warp {}, lane {}", agent, lane) : fmt::format("warp {}", agent);
}

} // namespace ptxsim
