// ncc-random: runs `ncc check` on the random graphs of a range of seeds.
#include "test/random/RandomGraph.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Program.h"
#include "llvm/TargetParser/Host.h"

using namespace mlir;
namespace cl = llvm::cl;

namespace {

using Flags = std::vector<std::string>;

/// Graphs share a module, and so a process and a link.
constexpr uint64_t GraphsPerModule = 10;
constexpr unsigned SecondsPerCheck = 600;

enum class Variant : uint8_t { Both, Fused, Unfused };

struct CommandLine {
  cl::OptionCategory category{"ncc-random"};
  cl::opt<uint64_t> first{cl::Positional, cl::Required, cl::desc("FIRST-SEED"), cl::cat(category)};
  cl::opt<uint64_t> count{cl::Positional, cl::Required, cl::desc("COUNT"), cl::cat(category)};
  cl::opt<std::string> folder{"out", cl::init("random-graphs"),
                              cl::desc("The folder for failing modules"), cl::cat(category)};
  cl::list<std::string> flags{"flags", cl::CommaSeparated,
                              cl::desc("More arguments for ncc check, with commas between"),
                              cl::cat(category)};
  cl::opt<Variant> only{"only", cl::init(Variant::Both), cl::desc("Check each graph just once"),
                        cl::values(clEnumValN(Variant::Fused, "fused", "with every rule"),
                                   clEnumValN(Variant::Unfused, "unfused", "with --disable all")),
                        cl::cat(category)};
  cl::opt<bool> print{"print", cl::desc("Print the graphs instead"), cl::cat(category)};
};

/// Each check is a process of its own, so that a crash is one more failure to report.
class Campaign {
public:
  Campaign(const CommandLine &options, std::string ncc) : options(options), ncc(std::move(ncc)) {
    context.loadDialect<nc::NcDialect>();
  }

  void print(llvm::raw_ostream &out, uint64_t first, uint64_t count, int64_t steps) {
    OwningOpRef<ModuleOp> module = ModuleOp::create(UnknownLoc::get(&context));
    for (uint64_t seed = first; seed < first + count; ++seed)
      nc::addRandomGraph(*module, seed, steps);
    module->print(out);
  }

  /// Returns how many graphs failed.
  uint64_t run(uint64_t first, uint64_t count) {
    std::set<uint64_t> failures;
    for (const Flags &flags : variants(first / GraphsPerModule)) {
      if (passes(first, count, nc::MaxGraphSteps, flags))
        continue;
      bool isExplained = false;
      for (uint64_t seed = first; seed < first + count; ++seed)
        if (failures.contains(seed) || !passes(seed, 1, nc::MaxGraphSteps, flags)) {
          if (failures.insert(seed).second)
            report(seed, 1, fewestFailingSteps(seed, flags), flags);
          isExplained = true;
        }
      if (!isExplained) {
        report(first, count, nc::MaxGraphSteps, flags);
        failures.insert(first);
      }
    }
    return failures.size();
  }

private:
  /// Fused and unfused. Threads, passes over the batch and the processor vary from module to
  /// module.
  std::vector<Flags> variants(uint64_t module) const {
    constexpr int Threads[] = {1, 2, 3, 4, 7};
    Flags fused{"--threads", std::to_string(Threads[module % 5])};
    Flags unfused{"--threads", std::to_string(Threads[(module + 2) % 5]), "--disable", "all",
                  "--no-finite-differences"};
    // Unlike a micro_batch_size, a budget leaves alone the graphs whose rows mix.
    if (module % 4 == 1)
      fused.insert(fused.end(), {"--memory-budget", module % 8 == 1 ? "4KB" : "1"});
    if (module % 3 == 2 && options.flags.empty() && llvm::sys::getHostCPUFeatures().lookup("avx2"))
      fused.insert(fused.end(), {"--arch", "haswell"});
    llvm::append_range(fused, options.flags);
    llvm::append_range(unfused, options.flags);
    if (options.only == Variant::Both)
      return {fused, unfused};
    return {options.only == Variant::Fused ? fused : unfused};
  }

  std::string pathOf(uint64_t first, uint64_t count, StringRef extension) const {
    std::string last = count == 1 ? "" : "-" + std::to_string(first + count - 1);
    return llvm::formatv("{0}/graph{1}{2}.{3}", options.folder.getValue(), first, last, extension);
  }

  /// Leaves the module and the output behind if the check fails.
  bool passes(uint64_t first, uint64_t count, int64_t steps, const Flags &flags) {
    std::string model = pathOf(first, count, "mlir"), log = pathOf(first, count, "log");
    llvm::Error error = llvm::writeToOutput(model, [&](llvm::raw_ostream &out) {
      print(out, first, count, steps);
      return llvm::Error::success();
    });
    llvm::ExitOnError("ncc-random: ")(std::move(error));
    SmallVector<StringRef> arguments{ncc, "check", model};
    llvm::append_range(arguments, flags);
    std::filesystem::remove(log);
    std::string trouble;
    if (llvm::sys::ExecuteAndWait(ncc, arguments, std::nullopt, {StringRef(), log, log},
                                  SecondsPerCheck, 0, &trouble) != 0) {
      std::error_code code;
      llvm::raw_fd_ostream(log, code, llvm::sys::fs::OF_Append) << trouble << "\n";
      return false;
    }
    std::filesystem::remove(model);
    std::filesystem::remove(log);
    return true;
  }

  int64_t fewestFailingSteps(uint64_t seed, const Flags &flags) {
    int64_t passing = 0, failing = nc::MaxGraphSteps;
    while (failing - passing > 1) {
      int64_t steps = (passing + failing) / 2;
      (passes(seed, 1, steps, flags) ? passing : failing) = steps;
    }
    return failing;
  }

  void report(uint64_t first, uint64_t count, int64_t steps, const Flags &flags) {
    bool isFlaky = passes(first, count, steps, flags);
    llvm::outs() << "FAILED: ncc check " << pathOf(first, count, "mlir") << " "
                 << llvm::join(flags, " ") << (isFlaky ? "\n  but passed when run again\n" : "\n");
    if (auto log = llvm::MemoryBuffer::getFile(pathOf(first, count, "log")))
      for (StringRef line : llvm::split((*log)->getBuffer(), '\n'))
        if (!line.empty() && !line.starts_with("  ok "))
          llvm::outs() << "  " << line.take_front(200) << "\n";
    llvm::outs().flush();
  }

  const CommandLine &options;
  std::string ncc;
  MLIRContext context{MLIRContext::Threading::DISABLED};
};

} // namespace

int main(int argc, char **argv) {
  CommandLine options;
  cl::HideUnrelatedOptions(options.category);
  cl::ParseCommandLineOptions(argc, argv, "Checks ncc on random graphs\n");
  std::string self = llvm::sys::fs::getMainExecutable(argv[0], nullptr);
  Campaign campaign(options, (llvm::sys::path::parent_path(self) + "/ncc").str());
  if (options.print) {
    campaign.print(llvm::outs(), options.first, options.count, nc::MaxGraphSteps);
    return 0;
  }

  llvm::ExitOnError("ncc-random: " + options.folder + ": ")(
      llvm::errorCodeToError(llvm::sys::fs::create_directories(options.folder)));
  uint64_t failures = 0;
  for (uint64_t seed = options.first, end = seed + options.count, next = 0; seed < end;
       seed = next) {
    // A seed gets the same flags whatever range it is run in.
    next = std::min(end, (seed / GraphsPerModule + 1) * GraphsPerModule);
    failures += campaign.run(seed, next - seed);
  }
  llvm::outs() << options.count - failures << " of " << options.count << " graphs passed\n";
  return failures == 0 ? 0 : 1;
}
