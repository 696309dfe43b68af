#include "driver/tune/TuneCommand.h"

#include "driver/Stopwatch.h"
#include "driver/tune/Tuner.h"
#include "runtime/support/Clock.h"
#include "runtime/support/Error.h"
#include "runtime/support/Files.h"
#include "runtime/support/Inputs.h"

#include <cmath>

using namespace mlir;

namespace nc {
namespace {

constexpr int MostSeconds = 1000000;

void printChanges(const ScheduleFile &file, raw_ostream &out) {
  auto line = [&](StringRef label, double seconds, Attribute schedule) {
    std::string time = seconds > 0 ? llvm::formatv("{0:f3} ms", seconds * 1e3).str() : "";
    out << llvm::formatv("  {0,-10} {1,12}  {2}\n", label, time, schedule);
  };
  for (const ScheduleItem &item : file.items) {
    if (!item.schedule)
      continue;
    out << item.name << "\n";
    line("cost model", item.costModelSeconds, item.costModel);
    line("tuned", item.seconds, item.schedule);
  }
}

void printSummary(const Tuning &found, double seconds, raw_ostream &out) {
  out << llvm::formatv("timed {0} candidates for {1} kernels in {2:f1} s", found.timed,
                       found.file.items.size(), seconds);
  if (found.secondsForRound > 0)
    out << llvm::formatv("; a first round needs about --seconds {0}",
                         static_cast<int64_t>(std::ceil(seconds + 1.25 * found.secondsForRound)));
  else if (found.hasMore)
    out << "; more --seconds would time more";
  out << llvm::formatv("\nstep {0:f3} ms", found.secondsBefore * 1e3);
  if (found.winners == 0) {
    out << "; no schedule changed\n";
    return;
  }
  out << llvm::formatv(" before, {0:f3} ms with {1} new schedules ({2}{3:f1}%); faster in {4} of "
                       "{5} pairs of runs{6}\n",
                       found.secondsBefore * found.medianRatio * 1e3, found.winners,
                       found.medianRatio < 1 ? "" : "+", (found.medianRatio - 1) * 100,
                       found.pairsWon, found.pairs, found.stepGained ? "" : ", so none is kept");
}

void tuneEntry(const std::string &model, CompileOptions options, const TuneOptions &tuning,
               int64_t start) {
  Driver driver(options);
  if (!driver.target().hasKernels())
    throw UsageError("--target " + options.target + " has no kernels to tune; use cpu or cuda");
  OwningOpRef<ModuleOp> module = driver.load(model);
  auto entries = llvm::filter_to_vector(module->getOps<func::FuncOp>(),
                                        [](func::FuncOp function) { return function.isPublic(); });
  if (entries.size() != 1) {
    if (llvm::none_of(entries, [](func::FuncOp entry) { return entry.getName() == "train_step"; }))
      throw UsageError(model + " has no train_step; name the entry to tune with --entry");
    options.entries = {"train_step"};
    return tuneEntry(model, options, tuning, start);
  }
  checkOutputs({tuning.output});
  driver.lower(*module);
  if (options.timing)
    llvm::errs() << driver.stopwatch().table();

  Tuning found = tune(driver, *module, start + static_cast<int64_t>(tuning.seconds * 1e9));
  bool toFile = tuning.output != "-";
  writeFile(toFile ? tuning.output : "/dev/stdout", found.file.print());
  raw_ostream &out = toFile ? llvm::outs() : llvm::errs();
  printChanges(found.file, out);
  printSummary(found, secondsSince(start), out);
}

} // namespace

void runTune(const std::string &model, CompileOptions options, const TuneOptions &tuning) {
  if (!(tuning.seconds > 0 && tuning.seconds <= MostSeconds))
    throw UsageError("--seconds must be above 0, and at most " + std::to_string(MostSeconds));
  if (!tuning.entry.empty())
    options.entries = {tuning.entry};
  tuneEntry(model, std::move(options), tuning, nanoseconds());
}

} // namespace nc
