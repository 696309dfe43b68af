// The safetensors format.
#pragma once

#include "runtime/format/HostTensor.h"
#include "runtime/support/Files.h"

namespace nc {

/// A tensor as a file holds it, in any of the format's types.
struct StoredTensor {
  /// Such as "F32".
  std::string dtype;
  std::vector<int64_t> shape;
  std::string_view bytes;

  /// Set if the bytes can be used as they are.
  std::optional<ElementType> elementType() const;
  /// Converts among floats (F64, F32, F16, BF16), and among integers that fit. Throws otherwise.
  HostTensor convertTo(ElementType type) const;
};

/// The tensors point into `bytes`. Errors start with `origin`.
std::map<std::string, StoredTensor> parseSafetensors(std::string_view bytes,
                                                     const std::string &origin);

/// Copies every tensor. Floats become f32, and integers i32.
NamedTensors readSafetensors(const std::string &path);

using NamedViews = std::vector<std::pair<std::string, TensorView>>;
/// Writes to `file`, and leaves the commit to the caller.
void writeSafetensors(OutputFile &file, const NamedViews &tensors);
void writeSafetensors(const std::string &path, const NamedTensors &tensors);

} // namespace nc
