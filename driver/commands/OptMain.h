// The command line of ncc-opt, which is mlir-opt's.
#pragma once

namespace nc {

/// Returns the exit status.
int optMain(int argc, char **argv);

} // namespace nc
