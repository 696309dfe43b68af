// What the simulator keeps in the 128 opaque bytes of a CUtensorMap.
#pragma once

#include <cstdint>

namespace ptxsim {

struct TensorMap {
  static constexpr uint64_t Magic = 0x70616D726F736E74;
  /// Values of CUtensorMapDataType.
  static constexpr uint8_t Float16 = 6, Float32 = 7, Bfloat16 = 9;

  uint64_t magic = Magic, address = 0;
  uint64_t size[5] = {1, 1, 1, 1, 1};
  /// In bytes.
  uint64_t stride[5] = {};
  uint16_t box[5] = {1, 1, 1, 1, 1};
  uint8_t step[5] = {1, 1, 1, 1, 1};
  uint8_t rank = 0, type = 0, elementBytes = 0;
  /// 16 if there is no swizzle.
  uint8_t swizzleBytes = 16;
  bool fillWithNan = false;
};
static_assert(sizeof(TensorMap) <= 128);

} // namespace ptxsim
