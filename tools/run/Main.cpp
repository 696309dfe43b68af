// ncc-run: the commands for a compiled model, without the compiler.
#include "runtime/ArtifactFile.h"
#include "runtime/Error.h"
#include "runtime/Machine.h"
#include "tools/completion/Completion.h"
#include "tools/run/Commands.h"

#include <CLI/CLI.hpp>

static nc::LoadedModel load(const nc::ModelRequest &request) {
  if (!request.model.ends_with(".ncx"))
    throw nc::Error(request.model + " is not a compiled model; make one with: ncc " +
                    request.model + " -o model.ncx");
  nc::LoadedModel model{nc::readCompiledModel(request)};
  if (std::optional<std::string> reason = nc::whyNotRunnable(model.artifact))
    throw nc::Error(request.model + " cannot run here: " + *reason +
                    "; ncc can run it, or compile it for another --arch");
  return model;
}

int main(int argc, char **argv) { // NOLINT(bugprone-exception-escape)
  CLI::App app("Runs, times and trains models that ncc has compiled.", "ncc-run");
  app.set_version_flag("--version", "ncc-run " NC_VERSION " (.ncx format " +
                                        std::to_string(nc::ArtifactVersion) + ")");
  app.require_subcommand(1);
  nc::ModelLoader loader{.load = load};
  nc::addRunCommands(app, loader);
  nc::addCompletionCommand(app);
  return nc::runCommandLine(app, argc, argv);
}
