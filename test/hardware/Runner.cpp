// The commands of ncc-run that the hardware check needs, without the libraries that the others
// bring in, and two of its own. Only check.py calls it.
#include "harness/commands/Bench.h"
#include "harness/commands/Job.h"
#include "harness/commands/Run.h"
#include "runtime/format/ArtifactFile.h"
#include "runtime/support/Clock.h"
#include "runtime/support/Error.h"
#include "runtime/support/Json.h"

#include <cmath>
#include <cstdio>

/// Prints the seconds that opening takes, which for PTX is the driver's compiling.
static void load(const std::string &path) {
  nc::Artifact artifact = nc::readArtifact(path);
  int64_t start = nc::nanoseconds();
  std::unique_ptr<nc::Executor> executor = nc::createExecutor(artifact);
  std::printf("%f\n", nc::secondsSince(start));
}

/// Runs each entry of both on the same random arguments. Prints each result's distance from the
/// second's, over that one's size.
static void compare(const std::string &path, const std::string &referencePath) {
  nc::Artifact artifact = nc::readArtifact(path);
  nc::Artifact reference = nc::readArtifact(referencePath);
  nc::Json errors = nc::Json::object();
  for (const nc::Entry &entry : artifact.entries) {
    const nc::Entry &referenceEntry = nc::getEntry(reference, entry.name);
    nc::Session session(artifact, nc::createExecutor(artifact));
    nc::Session referenceSession(reference, nc::createExecutor(reference, {.threads = 1}));
    nc::setRandomArguments(session, entry);
    nc::setRandomArguments(referenceSession, referenceEntry);
    session.run(entry);
    referenceSession.run(referenceEntry);
    for (size_t result = 0; result < entry.results.size(); ++result) {
      nc::TensorView got = session.result(entry, result);
      nc::TensorView expected = referenceSession.result(referenceEntry, result);
      double distance = 0;
      double size = 0;
      for (uint64_t i = 0; i < nc::elementCount(got.shape); ++i) {
        double x = nc::loadElement(got.type, got.bytes.data(), i);
        double y = nc::loadElement(expected.type, expected.bytes.data(), i);
        distance += x == y || (std::isnan(x) && std::isnan(y)) ? 0 : (x - y) * (x - y);
        size += std::isfinite(y) ? y * y : 0;
      }
      errors[entry.name + ": " + entry.results[result].name] =
          std::sqrt(distance / std::max(size, 1e-60));
    }
  }
  std::puts(nc::printJson(errors).c_str());
}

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
  } else if (words.size() == 5 && (words[0] == "bench" || words[0] == "profile")) {
    nc::benchCommand(loader, {.request = {.model = words[1], .threads = std::stoi(words[4])},
                              .entry = words[2],
                              .steps = std::stoi(words[3]),
                              .json = true,
                              .profile = words[0] == "profile"});
  } else if (words.size() == 2 && words[0] == "load") {
    load(words[1]);
  } else if (words.size() == 3 && words[0] == "compare") {
    compare(words[1], words[2]);
  } else {
    throw nc::Error("expected: (bench | profile) MODEL ENTRY STEPS THREADS | load MODEL | compare "
                    "MODEL MODEL | "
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
