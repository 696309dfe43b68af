#include "harness/commands/RunMain.h"

#include "harness/commands/Commands.h"
#include "harness/commands/FileOptions.h"
#include "harness/commands/completion/Completion.h"
#include "runtime/Machine.h"
#include "runtime/format/ArtifactFile.h"
#include "runtime/support/Error.h"

#include <CLI/CLI.hpp>

namespace nc {

static Artifact read(const ModelRequest &request) {
  if (!request.model.ends_with(".ncx"))
    throw Error(request.model + " is not a compiled model; make one with: ncc " + request.model +
                " -o model.ncx");
  return readCompiledModel(request);
}

static ModelOutline outline(const ModelRequest &request) {
  Artifact artifact = read(request);
  return {.text = {artifact.config, artifact.source},
          .hyperparameters = hyperparametersOf(getEntry(artifact, "train_step"))};
}

static LoadedModel load(const ModelRequest &request) {
  LoadedModel model{read(request)};
  if (std::optional<std::string> reason = whyNotRunnable(model.artifact))
    throw Error(request.model + " cannot run here: " + *reason +
                "; ncc can run it, or compile it for another --arch");
  return model;
}

int nccRunMain(int argc, char **argv, const std::string &version) {
  CLI::App app("Runs, times and trains models that ncc has compiled.", "ncc-run");
  app.set_version_flag("--version", "ncc-run " + version + " (.ncx format " +
                                        std::to_string(ArtifactVersion) + ")");
  app.require_subcommand(1);
  ModelLoader loader{.load = load, .outline = outline};
  addRunCommands(app, loader);
  addCompletionCommand(app);
  guardFileOptions(app, loader.isPreset);
  return runCommandLine(app, argc, argv);
}

} // namespace nc
