#include "harness/commands/FileOptions.h"

#include "runtime/format/CheckpointFiles.h"
#include "runtime/support/Inputs.h"

#include <CLI/CLI.hpp>

namespace nc {
namespace {

bool namesInputs(const CLI::Option &option) {
  for (const char *output : {"output", "report", "html", "trace"})
    if (option.check_lname(output))
      return false;
  std::string type = option.get_type_name();
  return option.get_positional() || type.starts_with("FILE") || type.starts_with("CHECKPOINT");
}

void guard(const CLI::App &command, const std::function<bool(const std::string &)> &isPreset) {
  for (const CLI::Option *option : command.get_options()) {
    if (!namesInputs(*option))
      continue;
    for (const std::string &path : option->results()) {
      if (option->get_name() == "MODEL" && isPreset(path))
        continue;
      protectInput(path);
      verifyCheckpointFile(path);
    }
  }
  for (const CLI::App *below : command.get_subcommands())
    guard(*below, isPreset);
}

} // namespace

void guardFileOptions(CLI::App &app, std::function<bool(const std::string &)> isPreset) {
  app.parse_complete_callback([&app, isPreset = std::move(isPreset)] { guard(app, isPreset); });
}

} // namespace nc
