// The options that every command which compiles takes.
#pragma once

#include "driver/CompileOptions.h"

namespace CLI { // NOLINT(readability-identifier-naming)
class App;
class Option;
} // namespace CLI

namespace nc {

/// An option that may be repeated. `kind` names its value in the help.
CLI::Option *addList(CLI::App &command, const std::string &name, std::vector<std::string> &values,
                     const std::string &kind, const std::string &help);

void addCompileOptions(CLI::App &command, CompileOptions &options);

} // namespace nc
