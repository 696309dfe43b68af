#include "harness/commands/Compare.h"

#include "harness/train/Report.h"
#include "runtime/format/CheckpointFiles.h"
#include "runtime/support/Files.h"
#include "runtime/support/Inputs.h"
#include "runtime/support/Json.h"

namespace nc {

static ComparedRun readRun(const std::string &folder) {
  std::string log = folder + "/metrics.jsonl";
  protectInput(log);
  ComparedRun run{folder, readMetrics(log)};
  if (run.metrics.empty())
    throw Error(log + " has no step");
  std::vector<std::string> checkpoints = listCheckpoints(folder);
  if (checkpoints.empty())
    return run;
  std::string path = checkpoints.front() + "/config.json";
  protectInput(path);
  Json config = parseJson(readFile(path), path);
  for (const auto &[key, value] : config.items())
    run.config[key] = value.is_string() ? value.get<std::string>() : printJson(value);
  return run;
}

void compareCommand(const CompareOptions &options) {
  std::vector<ComparedRun> runs;
  runs.reserve(options.runs.size());
  for (const std::string &folder : options.runs)
    runs.push_back(readRun(folder));
  refuseToOverwriteInput(options.output);
  writeFile(options.output, renderComparison(runs));
}

} // namespace nc
