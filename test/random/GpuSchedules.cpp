// Prints a dump of nc-schedule with a random valid schedule on each kernel, for `ncc check`.
#include "codegen/ptx/Compile.h"
#include "dialect/analysis/Kernels.h"
#include "mlir/Parser/Parser.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/MemoryBuffer.h"

#include <random>

using namespace mlir;
using namespace nc;
namespace cl = llvm::cl;

namespace {

class Walk {
public:
  Walk(const Scheduler &decide, func::FuncOp kernel, std::mt19937_64 &random)
      : decide(decide), kernel(kernel), random(random) {}

  /// Moves each decision in turn: a few random steps, or all the way to one end of its domain.
  ScheduleAttr run() {
    ScheduleAttr schedule = choicesFor(nullptr).schedule();
    for (size_t place = 0; place <= schedule.getSettings().size(); ++place) {
      uint64_t mode = random() % 6;
      if (place > 0 && mode < 2 && isa<IntegerAttr>(schedule.getSettings()[place - 1].getValue())) {
        schedule = toEnd(schedule, place, mode == 0 ? -1 : 1);
        continue;
      }
      for (uint64_t steps = random() % 3; steps > 0; --steps)
        if (SmallVector<ScheduleAttr> near = neighbours(schedule, place); !near.empty())
          schedule = near[random() % near.size()];
    }
    return schedule;
  }

private:
  Choices choicesFor(ScheduleAttr given) const {
    Choices choices(kernel->getContext(), given);
    decide(kernel, choices);
    return choices;
  }

  /// The valid and whole schedules that differ first at this place, of which 0 is the kind.
  SmallVector<ScheduleAttr> neighbours(ScheduleAttr schedule, size_t place) const {
    SmallVector<ScheduleAttr> found;
    for (ScheduleAttr other : choicesFor(schedule).neighbours())
      if (other.getSettings().size() == place)
        if (Choices choices = choicesFor(other); choices.brokenRule().empty())
          found.push_back(choices.schedule());
    return found;
  }

  ScheduleAttr toEnd(ScheduleAttr schedule, size_t place, int64_t sign) const {
    auto rank = [&](ScheduleAttr own) {
      return sign * cast<IntegerAttr>(own.getSettings()[place - 1].getValue()).getInt();
    };
    for (ScheduleAttr before; before != schedule;) {
      before = schedule;
      for (ScheduleAttr other : neighbours(before, place))
        if (rank(other) > rank(schedule))
          schedule = other;
    }
    return schedule;
  }

  const Scheduler &decide;
  func::FuncOp kernel;
  std::mt19937_64 &random;
};

} // namespace

int main(int argc, char **argv) {
  cl::opt<std::string> path(cl::Positional, cl::Required, cl::desc("DUMP.mlir"));
  cl::opt<std::string> arch(cl::Positional, cl::Required, cl::desc("ARCH"));
  cl::opt<uint64_t> seed(cl::Positional, cl::Required, cl::desc("SEED"));
  cl::ParseCommandLineOptions(argc, argv, "Gives each kernel a random schedule\n");
  ptx::Target target = llvm::ExitOnError()(ptx::Target::create(arch));

  MLIRContext context(MLIRContext::Threading::DISABLED);
  context.loadDialect<NcDialect, func::FuncDialect>();
  auto file = llvm::ExitOnError()(llvm::errorOrToExpected(llvm::MemoryBuffer::getFile(path)));
  StringRef text = file->getBuffer();
  auto module = parseSourceString<ModuleOp>(text, &context);
  if (!module)
    return 1;
  Scheduler decide = ptx::schedulerFor(*module, target);
  std::mt19937_64 random(seed);
  // The text is edited as a user would edit it, so the dump's comments stay.
  for (auto kernel : module->getOps<func::FuncOp>()) {
    if (!isKernel(kernel))
      continue;
    auto [before, rest] = text.split("nc.schedule = ");
    llvm::outs() << before << "nc.schedule = " << Walk(decide, kernel, random).run();
    text = rest.split('>').second;
  }
  llvm::outs() << text;
  return 0;
}
