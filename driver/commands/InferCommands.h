// The command lines of the commands that decode.
#pragma once

#include "driver/CompileOptions.h"
#include "harness/commands/Commands.h"

namespace nc {

/// Adds `sample`, `serve` and `eval`. `addCompileOptions` adds the options that fill `compile`.
void addInferCommands(CLI::App &app, CompileOptions &compile,
                      const std::function<void(CLI::App &)> &addCompileOptions);

} // namespace nc
