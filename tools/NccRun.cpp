// ncc-run: the commands for a compiled model, without the compiler.
#include "harness/commands/Commands.h"
#include "harness/commands/FileOptions.h"
#include "harness/commands/completion/Completion.h"
#include "runtime/Machine.h"
#include "runtime/format/ArtifactFile.h"
#include "runtime/support/Error.h"

#include <CLI/CLI.hpp>

static nc::Artifact read(const nc::ModelRequest &request) {
  if (!request.model.ends_with(".ncx"))
    throw nc::Error(request.model + " is not a compiled model; make one with: ncc " +
                    request.model + " -o model.ncx");
  return nc::readCompiledModel(request);
}

static nc::ModelOutline outline(const nc::ModelRequest &request) {
  nc::Artifact artifact = read(request);
  return {.text = {artifact.config, artifact.source},
          .hyperparameters = nc::hyperparametersOf(nc::getEntry(artifact, "train_step"))};
}

static nc::LoadedModel load(const nc::ModelRequest &request) {
  nc::LoadedModel model{read(request)};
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
  nc::ModelLoader loader{.load = load, .outline = outline};
  nc::addRunCommands(app, loader);
  nc::addCompletionCommand(app);
  nc::guardFileOptions(app, loader.isPreset);
  return nc::runCommandLine(app, argc, argv);
}
