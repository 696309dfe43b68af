// Guards the files that a command line names, for all commands at once.
#pragma once

#include <functional>
#include <string>

namespace CLI { // NOLINT(readability-identifier-naming)
class App;
} // namespace CLI

namespace nc {

/// Before a command of `app` runs, protects its inputs from its outputs, and checks each input that
/// belongs to a checkpoint against its checksum. Inputs are the positional arguments, and the
/// options of a type FILE or CHECKPOINT other than the known outputs.
void guardFileOptions(CLI::App &app, std::function<bool(const std::string &)> isPreset);

} // namespace nc
