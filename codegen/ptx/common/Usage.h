// What the launches of an artifact let each kernel assume.
#pragma once

#include "runtime/format/Artifact.h"

#include <set>

namespace nc::ptx {

/// The addresses of buffers and workspaces that fit a kernel's 4096 bytes of parameters, beside
/// that of its tensor maps.
constexpr size_t MostAddresses = MaxGpuPointers - 1;

struct Usage {
  /// For each buffer, a power of two that its address is always a multiple of.
  std::vector<int64_t> alignments;
  /// The pairs of an argument and a later buffer that always have the same address.
  std::set<std::pair<size_t, size_t>> aliases;
};

/// One for each kernel.
std::vector<Usage> findUsages(const Artifact &artifact);

/// Joins neighbouring launches of one kernel into batches, where none writes what another touches.
void batchLaunches(Artifact &artifact);

} // namespace nc::ptx
