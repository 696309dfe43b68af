// The commands of ncc-run.
#pragma once

#include <string>

namespace nc {

/// Runs one command on a compiled model, and returns the exit status.
int nccRunMain(int argc, char **argv, const std::string &version);

} // namespace nc
