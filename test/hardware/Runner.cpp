// The two commands of ncc-run that the hardware check needs, without the libraries that the others
// bring in. Only check.py calls it.
#include "harness/commands/Bench.h"
#include "harness/commands/Job.h"
#include "harness/commands/Run.h"
#include "runtime/support/Error.h"

#include <cstdio>

static void dispatch(const std::vector<std::string> &words) {
  nc::ModelLoader loader{.load = [](const nc::ModelRequest &request) {
    return nc::LoadedModel{nc::readCompiledModel(request)};
  }};
  if (words.size() == 6 && words[0] == "run") {
    nc::RunOptions options{.request = {.model = words[1]},
                           .entry = words[2],
                           .inputs = {words[4]},
                           .output = words[5],
                           .repeat = std::stoi(words[3])};
    nc::runAsJob(loader, options.request, true, {},
                 [&](const nc::ModelLoader &ofJob) { nc::runCommand(ofJob, options); });
  } else if (words.size() == 4 && (words[0] == "bench" || words[0] == "profile")) {
    nc::benchCommand(loader, {.request = {.model = words[1]},
                              .entry = words[2],
                              .steps = std::stoi(words[3]),
                              .json = true,
                              .profile = words[0] == "profile"});
  } else {
    throw nc::Error("expected: (bench | profile) MODEL ENTRY STEPS | "
                    "run MODEL ENTRY STEPS INPUT OUTPUT");
  }
}

int main(int argc, char **argv) {
  try {
    dispatch({argv + 1, argv + argc});
    return 0;
  } catch (const std::exception &error) {
    std::fprintf(stderr, "hardware-runner: error: %s\n", error.what());
    return 1;
  }
}
