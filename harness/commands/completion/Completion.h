// Shell completion. The scripts only pass the line on, so they never fall behind the options.
#pragma once

#include "harness/commands/Commands.h"

namespace nc {

/// Gives the values to offer for an option such as "--target", or a positional such as "MODEL".
using CompletionValues = std::function<std::vector<std::string>(const std::string &option)>;

/// Adds `completion`. `defaultCommand` is the one that runs when the line names none.
void addCompletionCommand(CLI::App &app, const std::string &defaultCommand = "",
                          const CompletionValues &values = {});

} // namespace nc
