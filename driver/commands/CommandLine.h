// The commands of ncc, and their options.
#pragma once

namespace nc {

/// Runs one command, and ends the program with its status.
[[noreturn]] void nccMain(int argc, char **argv, const char *version);

} // namespace nc
