#include "runtime/format/HostTensor.h"

#include "runtime/support/Error.h"

#include <bit>
#include <cmath>
#include <cstring>

namespace nc {
namespace {

template <typename T> T load(const void *array, uint64_t index) {
  T value;
  std::memcpy(&value, static_cast<const char *>(array) + index * sizeof(T), sizeof(T));
  return value;
}

template <typename T> void store(void *array, uint64_t index, T value) {
  std::memcpy(static_cast<char *>(array) + index * sizeof(T), &value, sizeof(T));
}

uint16_t roundToBf16(float value) {
  auto bits = std::bit_cast<uint32_t>(value);
  return std::isnan(value) ? 0x7FC0 : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

} // namespace

uint64_t elementBytes(ElementType type) {
  if (type == ElementType::Bool)
    return 1;
  return type == ElementType::BF16 ? 2 : 4;
}

uint64_t elementCount(std::span<const int64_t> shape) {
  uint64_t count = 1;
  for (int64_t size : shape)
    if (size < 0 || __builtin_mul_overflow(count, size, &count) || count > uint64_t{1} << 46)
      throw Error("a tensor's size is negative or beyond 2^46 elements");
  return count;
}

uint64_t byteCount(const TensorInfo &info) {
  return elementCount(info.shape) * elementBytes(info.type);
}

std::string describe(ElementType type, std::span<const int64_t> shape) {
  constexpr const char *Names[] = {"f32[", "i32[", "bool[", "bf16["};
  std::string text = Names[static_cast<int>(type)];
  for (size_t axis = 0; axis < shape.size(); ++axis)
    text += (axis ? ", " : "") + std::to_string(shape[axis]);
  return text + "]";
}

HostTensor::HostTensor(ElementType type, std::vector<int64_t> shape)
    : type(type), shape(std::move(shape)), bytes(elementCount(this->shape) * elementBytes(type)) {}

HostTensor::HostTensor(const TensorView &view)
    : type(view.type), shape(view.shape), bytes(view.bytes.begin(), view.bytes.end()) {}

double loadElement(ElementType type, const void *array, uint64_t index) {
  switch (type) {
  case ElementType::F32:
    return load<float>(array, index);
  case ElementType::I32:
    return load<int32_t>(array, index);
  case ElementType::Bool:
    return load<uint8_t>(array, index) != 0;
  case ElementType::BF16:
    return std::bit_cast<float>(uint32_t{load<uint16_t>(array, index)} << 16);
  }
  __builtin_unreachable();
}

void storeElement(ElementType type, void *array, uint64_t index, double value) {
  switch (type) {
  case ElementType::F32:
    return store(array, index, static_cast<float>(value));
  case ElementType::I32:
    return store(array, index, static_cast<int32_t>(value));
  case ElementType::Bool:
    return store<uint8_t>(array, index, value != 0);
  case ElementType::BF16:
    return store(array, index, roundToBf16(static_cast<float>(value)));
  }
}

} // namespace nc
