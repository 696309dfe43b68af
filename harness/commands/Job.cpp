#include "harness/commands/Job.h"

#include "harness/commands/OpenModel.h"
#include "harness/commands/StopRelay.h"
#include "harness/train/StopSignal.h"
#include "runtime/format/ArtifactFile.h"
#include "runtime/ranks/JobExecutor.h"
#include "runtime/support/Clock.h"
#include "runtime/support/Error.h"
#include "runtime/support/Files.h"
#include "runtime/support/Json.h"
#include "runtime/support/TextFile.h"

#include <fmt/core.h>

namespace nc {
namespace {

/// Rank 0 sends the request as JSON, and then `Start`. At either point it may send `Quit` instead.
constexpr const char *Start = "start";
constexpr const char *Quit = "quit";

class Job {
public:
  Job(const Launcher &launcher, const ModelLoader &loader) : peers(launcher), loader(loader) {}

  /// Every rank must call it.
  int64_t claimProcessors() {
    std::string chosen;
    for (const std::string &answer : peers.gather(Launcher::isBindingChosen() ? "y" : ""))
      chosen += answer;
    return peers.claimProcessors(!peers.broadcast(chosen).empty());
  }

  void lead(const std::function<void(const ModelLoader &)> &command) {
    try {
      ModelLoader ofJob = loader;
      ofJob.load = [this](const ModelRequest &request) {
        return request.quiet ? loader.load(request) : loadEverywhere(request);
      };
      command(ofJob);
    } catch (...) {
      if (!inStep)
        quit();
      throw;
    }
    quit();
  }

  void follow(ModelRequest request, const CpuOptions &options) {
    // Rank 0 decides when to stop, and needs this rank's state for its last checkpoint.
    StopSignal signal(/*holdsLauncher=*/false);
    request.quiet = true;
    for (std::string order; (order = peers.broadcast(std::string())) != Quit;) {
      if (order == Start) {
        followRankZero(peers, part.artifact, executorFor(options));
        continue;
      }
      Json wanted = parseJson(order, "rank 0's request");
      request.entries = wanted["entries"];
      request.optionalEntries = wanted["optional"];
      request.length = wanted["length"];
      if (wanted.contains("model")) {
        request.model = wanted["model"];
        request.text = peers.broadcast(std::string());
      }
      request.settings.clear();
      for (const Json &setting : wanted["settings"])
        request.settings.push_back({setting[0], setting[1]});
      Json answer;
      try {
        answer = loadPart(request);
      } catch (const std::exception &error) {
        answer = {{"error", error.what()}};
      }
      peers.gather(printJson(answer));
    }
    finish();
  }

private:
  void quit() {
    peers.broadcast(Quit);
    finish();
  }

  void finish() {
    relay.reset();
    peers.finish();
  }

  MakeExecutor executorFor(CpuOptions options) {
    options.peers = &peers;
    return [this, options] { return createExecutor(part, options); };
  }

  /// Returns what rank 0 wants to know of it.
  Json loadPart(ModelRequest request) {
    request.rank = peers.rank;
    request.ranks = peers.ranks;
    part = loader.load(request);
    const Artifact &artifact = part.artifact;
    if (part.createExecutor)
      throw UsageError("--target " + artifact.target + " runs in one process, without mpirun");
    if (std::cmp_not_equal(artifact.rank, peers.rank) ||
        std::cmp_not_equal(artifact.ranks, peers.ranks))
      throw Error(fmt::format("{} is not compiled for rank {} of {}; use ncc, which compiles each "
                              "rank's part, or make this one with --rank {} --ranks {}",
                              request.model, peers.rank, peers.ranks, peers.rank, peers.ranks));
    std::vector<double> flops;
    flops.reserve(artifact.entries.size());
    for (const Entry &entry : artifact.entries)
      flops.push_back(workOf(artifact, entry.body).flops);
    std::string text = request.text.value_or("");
    if (!request.text && request.model.ends_with(".mlir"))
      text = readFile(request.model);
    return {{"plan", checksum(text, planOf(artifact))}, {"flops", flops}};
  }

  LoadedModel loadEverywhere(ModelRequest request) {
    int64_t start = nanoseconds();
    Json wanted = {{"entries", request.entries},
                   {"optional", request.optionalEntries},
                   {"length", request.length}};
    if (request.isChosenByRankZero) {
      wanted["model"] = request.model;
      request.text = readText(request.model, UINT32_MAX);
    }
    for (const Setting &setting : request.settings)
      wanted["settings"].push_back(Json::array({setting.key, setting.value}));
    peers.broadcast(printJson(wanted));
    if (request.text)
      peers.broadcast(*request.text);
    Json own;
    try {
      own = loadPart(request);
    } catch (...) {
      peers.gather("");
      throw;
    }
    std::vector<std::string> answers = peers.gather("");

    LoadedModel whole{withWholeTensors(part.artifact), secondsSince(start)};
    whole.otherFlops.resize(whole.artifact.entries.size());
    for (int rank = 1; rank < peers.ranks; ++rank) {
      Json answer = parseJson(answers[rank], "a rank's answer");
      if (answer.contains("error"))
        throw Error(fmt::format("rank {}: {}", rank, answer["error"].get<std::string>()));
      if (answer["plan"] != own["plan"])
        throw Error(fmt::format("rank {} has another model than rank 0; every host needs the same "
                                "ncc, options and {}, and unlike GPUs need one --arch",
                                rank, request.model));
      for (size_t i = 0; i < whole.otherFlops.size(); ++i)
        whole.otherFlops[i] += answer["flops"][i].get<double>();
    }
    whole.createJobExecutor = [this](const CpuOptions &options) {
      peers.broadcast(Start);
      return leadRanks(peers, part.artifact, executorFor(options), inStep);
    };
    return whole;
  }

  Peers peers;
  std::optional<StopRelay> relay{peers};
  const ModelLoader &loader;
  LoadedModel part;
  bool inStep = false;
};

} // namespace

void runAsJob(const ModelLoader &loader, ModelRequest &request, bool threadsGiven,
              const CpuOptions &options, const std::function<void(const ModelLoader &)> &command) {
  Launcher launcher = Launcher::fromEnvironment();
  launcher.refuseOthers();
  auto take = [&](int64_t share) { request.threads = threadsGiven ? request.threads : share; };
  if (launcher.ranks == 1) {
    // mpirun binds even a single rank to one core.
    if (Launcher::findProcess())
      take(launcher.claimProcessors(Launcher::isBindingChosen()));
    return command(loader);
  }
  if (options.findNan && launcher.rank > 0)
    return;
  if (options.findNan)
    throw UsageError("--find-nan follows one process; run it without mpirun, as checkpoints do not "
                     "depend on the number of ranks");
  try {
    Job job(launcher, loader);
    take(job.claimProcessors());
    if (launcher.rank == 0)
      return job.lead(command);
    job.follow(request, {.threads = request.threads, .poisonArena = options.poisonArena});
  } catch (const std::exception &error) {
    if (launcher.rank == 0)
      throw;
    throw Error(fmt::format("rank {}: {}", launcher.rank, error.what()));
  }
}

} // namespace nc
