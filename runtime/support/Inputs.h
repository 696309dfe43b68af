// The files that this program was given to read. No output may replace one.
#pragma once

#include <string>
#include <vector>

namespace nc {

/// From here on, `OutputFile` refuses this file under any of its names, links included.
void protectInput(const std::string &path);

/// Throws if writing to `path` would change an input.
void refuseToOverwriteInput(const std::string &path);

/// An input that is `path`, or lies below it. Empty if there is none.
std::string findInputWithin(const std::string &path);

/// Refuses, before any long work, an output that cannot be written, is an input, or is named twice.
/// An empty name is skipped, and "-" stands for standard output.
void checkOutputs(std::vector<std::string> paths);

} // namespace nc
