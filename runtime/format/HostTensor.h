// Dense row-major tensors in the host's memory.
#pragma once

#include "runtime/format/Artifact.h"

#include <map>
#include <span>
#include <string_view>

namespace nc {

uint64_t elementBytes(ElementType type);
/// Throws if a size is negative, or the count is beyond 2^46.
uint64_t elementCount(std::span<const int64_t> shape);
uint64_t byteCount(const TensorInfo &info);
/// Such as "f32[2, 3]".
std::string describe(ElementType type, std::span<const int64_t> shape);

/// A tensor in someone else's memory.
struct TensorView {
  ElementType type = ElementType::F32;
  std::vector<int64_t> shape;
  std::string_view bytes;

  /// Needs aligned bytes, which a view into a file may not have.
  template <typename T> std::span<const T> as() const {
    return {reinterpret_cast<const T *>(bytes.data()), bytes.size() / sizeof(T)};
  }
};

struct HostTensor {
  HostTensor() = default;
  /// Filled with zeros.
  HostTensor(ElementType type, std::vector<int64_t> shape);
  explicit HostTensor(const TensorView &view);

  TensorView view() const { return {type, shape, {bytes.data(), bytes.size()}}; }
  template <typename T> std::span<T> as() {
    return {reinterpret_cast<T *>(bytes.data()), bytes.size() / sizeof(T)};
  }
  template <typename T> std::span<const T> as() const {
    return {reinterpret_cast<const T *>(bytes.data()), bytes.size() / sizeof(T)};
  }

  ElementType type = ElementType::F32;
  std::vector<int64_t> shape;
  std::vector<char> bytes;
};

using NamedTensors = std::map<std::string, HostTensor>;

/// One element of an array of `type`, which need not be aligned.
double loadElement(ElementType type, const void *array, uint64_t index);
/// Rounds to the nearest value of a float type. An integer must be in range.
void storeElement(ElementType type, void *array, uint64_t index, double value);

} // namespace nc
