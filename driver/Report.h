// The figures of a compile as JSON, for --report. docs/commands.md defines them.
#pragma once

#include "runtime/format/Artifact.h"

namespace nc {

std::string renderReport(const Artifact &artifact, double compileSeconds);

} // namespace nc
