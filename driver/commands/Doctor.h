// ncc doctor: what this machine offers. A missing part is a finding, not an error.
#pragma once

#include <string>

namespace nc {

/// A line for each of the CPU, the GPUs, the optional libraries and tools, and the cache.
std::string describeMachine();

} // namespace nc
