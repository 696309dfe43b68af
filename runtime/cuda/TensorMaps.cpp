#include "runtime/cuda/TensorMaps.h"

#include "runtime/cuda/Mirrors.h"
#include "runtime/support/Error.h"

#include <bit>

namespace nc::cuda {
namespace {

// The values of cuda.h's enumerators. The types of 1, 2 and 4 bytes are 0, 1 and 2.
constexpr int Swizzle128Bytes = 3;
constexpr int Promote128Bytes = 2;

struct alignas(TensorMapBytes) Encoded {
  char bytes[TensorMapBytes];
};

Encoded encode(const TensorMap &map, Address start) {
  const Driver &driver = Driver::get();
  if (!driver.encodeTensorMap.unchecked)
    throw Error("sm_90a needs a driver for CUDA 12.3 or later; compile with --arch sm_90 instead");
  uint32_t box[MaxTensorMapAxes] = {map.boxColumns, map.boxRows, 1, 1, 1};
  uint32_t steps[MaxTensorMapAxes] = {1, 1, 1, 1, 1};
  Encoded encoded{};
  driver.encodeTensorMap(&encoded, std::countr_zero(map.elementBytes), map.sizes.size(), start,
                         map.sizes.data(), map.strides.data(), box, steps, 0,
                         map.swizzled ? Swizzle128Bytes : 0, Promote128Bytes, 0);
  return encoded;
}

} // namespace

Address TensorMaps::find(const KernelPhase &phase, std::span<const Address> pointers, size_t each) {
  for (const TensorMap &map : phase.maps)
    if (map.pointer >= each)
      throw Error("invalid kernel '" + phase.symbol + "': a tensor map has no buffer");
  std::vector<Address> starts;
  for (size_t first = 0; first < pointers.size(); first += each)
    for (const TensorMap &map : phase.maps)
      starts.push_back(pointers[first + map.pointer] + map.offset);
  if (auto found = known.find({&phase, starts}); found != known.end())
    return found->second;
  std::vector<Encoded> encoded;
  for (Address start : starts)
    encoded.push_back(encode(phase.maps[encoded.size() % phase.maps.size()], start));
  Owned<Address> memory = allocate(encoded.size() * TensorMapBytes);
  // From pageable memory, the copy has read its source when it returns.
  Driver::get().copyToDevice(memory, encoded.data(), encoded.size() * TensorMapBytes, stream);
  return known[{&phase, std::move(starts)}] = std::move(memory);
}

} // namespace nc::cuda
