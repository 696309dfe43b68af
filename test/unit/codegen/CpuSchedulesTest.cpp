// Any schedule that the CPU's back end accepts gives the interpreter's numbers, within its buffers.
#include "codegen/Launches.h"
#include "codegen/cpu/Compile.h"
#include "codegen/cpu/Schedules.h"
#include "dialect/Attributes.h"
#include "dialect/analysis/Kernels.h"
#include "driver/Driver.h"
#include "driver/check/Inputs.h"
#include "mlir/Support/DebugStringHelper.h"
#include "runtime/cpu/SharedObject.h"
#include "runtime/format/HostTensor.h"
#include "runtime/format/KernelAbi.h"

#include <gmock/gmock.h>
#include <sys/mman.h>

#include <deque>
#include <random>
#include <set>

using mlir::func::FuncOp;

namespace nc {
namespace {

/// Memory full of NaNs, with a page that may not be touched right after it or right before it.
class Fenced {
public:
  Fenced(size_t bytes, bool atEnd) : length(roundUp(bytes, Fence) + 2 * Fence) {
    start =
        static_cast<char *>(mmap(nullptr, length, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    mprotect(start + Fence, length - 2 * Fence, PROT_READ | PROT_WRITE);
    std::memset(start + Fence, 0xFF, length - 2 * Fence);
    data = atEnd ? start + length - Fence - bytes : start + Fence;
  }
  ~Fenced() { munmap(start, length); }
  Fenced(const Fenced &) = delete;
  Fenced &operator=(const Fenced &) = delete;

  char *data;

private:
  static constexpr int64_t Fence = 64 << 10;
  size_t length;
  char *start;
};

/// One launch of a kernel, as the interpreter saw it.
struct Sample {
  std::vector<Elements> arguments, results;
};

llvm::StringMap<Sample> sampleKernels(mlir::ModuleOp module) {
  llvm::StringMap<Sample> samples;
  for (FuncOp entry : module.getOps<FuncOp>()) {
    if (!entry.isPublic())
      continue;
    auto inputs =
        randomArguments(entry, 1, {.isOrdinary = true}, llvm::BitVector(entry.getNumArguments()));
    mlir::Operation *end = entry.front().getTerminator();
    llvm::SmallVector<mlir::Value> returned = end->getOperands();
    for (LaunchOp launch : entry.getOps<LaunchOp>()) {
      end->setOperands(launch->getOperands());
      Sample &sample = samples[launch.getKernel()];
      sample.arguments = interpret(entry.front(), inputs, {.roundsF32 = true});
      sample.results = interpret(module.lookupSymbol<FuncOp>(launch.getKernel()), sample.arguments);
    }
    end->setOperands(returned);
  }
  return samples;
}

void expectRight(FuncOp kernel, const Kernel &info, const SharedObject &code, const Sample &sample,
                 bool fenceAtEnd) {
  std::deque<Fenced> memory;
  auto allocate = [&](size_t bytes) { return memory.emplace_back(bytes, fenceAtEnd).data; };
  Entry signature = signatureOf(kernel);
  std::vector<void *> buffers;
  for (auto [value, port, elements] :
       llvm::zip(kernel.getArguments(), signature.arguments, sample.arguments)) {
    char *data = allocate(bytesOf(value));
    for (auto [i, element] : llvm::enumerate(elements))
      storeElement(port.type, data, i, element);
    buffers.push_back(data);
  }
  for (mlir::Value result : kernel.front().getTerminator()->getOperands())
    buffers.push_back(allocate(bytesOf(result)));
  char *scratch = allocate(info.scratchBytes);
  char *workspace = allocate(roundUp(info.workspaceBytes, NC_BUFFER_ALIGNMENT));
  for (const KernelPhase &phase : info.phases)
    for (int64_t task = phase.tasks - 1; task >= 0; --task) {
      std::memset(scratch, 0xFF, info.scratchBytes);
      reinterpret_cast<NcKernelPhase>(code.lookUp(phase.symbol))(buffers.data(), task, scratch,
                                                                 workspace);
    }

  // Attention also rounds its weights to bf16, where the interpreter need not.
  mlir::Operation *anchor = anchorOf(kernel);
  bool roundsInside =
      llvm::isa_and_nonnull<AttentionOp, AttentionGradOp>(anchor) &&
      llvm::TypeSwitch<mlir::Operation *, Precision>(anchor).Case<AttentionOp, AttentionGradOp>(
          [](auto op) { return op.getReads(); }) == Precision::BF16;
  for (auto [index, port, expected] : llvm::enumerate(signature.results, sample.results)) {
    double largest = std::abs(std::ranges::max(expected, {}, [](double x) { return std::abs(x); }));
    const char *actual = static_cast<char *>(buffers[kernel.getNumArguments() + index]);
    for (auto [i, element] : llvm::enumerate(expected))
      ASSERT_NEAR(loadElement(port.type, actual, i), element,
                  (roundsInside ? 2e-2 : 1e-5) * largest)
          << "element " << i << " of result " << index;
  }
}

/// Makes each decision in turn: as picked, a step away, or at either end of what is valid.
ScheduleAttr randomSchedule(FuncOp kernel, const Scheduler &decide, std::mt19937 &random) {
  auto complete = [&](ScheduleAttr given) {
    Choices choices(kernel.getContext(), given);
    decide(kernel, choices);
    EXPECT_EQ(choices.brokenRule(), "");
    return choices;
  };
  Choices current = complete(nullptr);
  for (size_t count = 0; count <= current.schedule().getSettings().size(); ++count) {
    auto others = [&] {
      return llvm::filter_to_vector(current.neighbours(), [&](ScheduleAttr other) {
        return other.getSettings().size() == count;
      });
    };
    auto numberOf = [&](ScheduleAttr schedule) {
      return llvm::dyn_cast<mlir::IntegerAttr>(schedule.getSettings()[count - 1].getValue());
    };
    if (others().empty() || random() % 3 == 0)
      continue;
    current = complete(others()[random() % others().size()]);
    if (count == 0 || !numberOf(current.schedule()) || random() % 2 == 0)
      continue;
    int64_t sign = random() % 2 == 0 ? 1 : -1;
    auto reach = [&](ScheduleAttr schedule) { return sign * numberOf(schedule).getInt(); };
    while (!others().empty()) {
      ScheduleAttr furthest = std::ranges::max(others(), {}, reach);
      if (reach(furthest) <= reach(current.schedule()))
        break;
      current = complete(furthest);
    }
  }
  return current.schedule();
}

class CpuSchedules : public testing::TestWithParam<const char *> {};

TEST_P(CpuSchedules, AnyValidOneIsRightAndInBounds) {
  CompileOptions options;
  options.arch = GetParam();
  options.threads = 3;
  Driver driver(options);
  auto module = driver.load("test/unit/codegen/Inputs/cpu-kernels.mlir");
  driver.lower(*module);
  llvm::StringMap<Sample> samples = sampleKernels(*module);

  // The vectors and tiles of that processor, in the instructions of this one.
  cpu::Target target = llvm::cantFail(cpu::Target::create(options.arch, options.threads));
  cpu::Target host = llvm::cantFail(cpu::Target::create("", 1));
  target.triple = host.triple;
  target.name = host.name;
  target.features = host.features;
  llvm::erase(target.features, "avx512bf16");

  Scheduler decide = cpu::schedulerFor(*module, target);
  // Other schedules come with --gtest_shuffle --gtest_repeat=N.
  std::mt19937 random(GTEST_FLAG_GET(shuffle) ? testing::UnitTest::GetInstance()->random_seed()
                                              : 1);
  std::set<std::string> kinds;
  for (int round = 0; round < 6; ++round) {
    for (FuncOp kernel : module->getOps<FuncOp>())
      if (isKernel(kernel))
        kernel->setAttr(attr::Schedule, randomSchedule(kernel, decide, random));
    mlir::FailureOr<Artifact> artifact = compileForCpu(*module, target);
    ASSERT_TRUE(succeeded(artifact));
    SharedObject code(artifact->code);
    for (const Kernel &info : artifact->kernels) {
      auto kernel = module->lookupSymbol<FuncOp>(info.name);
      SCOPED_TRACE("@" + info.name + " with " + mlir::debugString(scheduleOf(kernel)));
      kinds.insert(scheduleOf(kernel).getKind().str());
      for (bool fenceAtEnd : {true, false})
        expectRight(kernel, info, code, samples.at(info.name), fenceAtEnd);
    }
  }
  if (!GTEST_FLAG_GET(shuffle))
    EXPECT_THAT(kinds, testing::ElementsAre("attention", "attention_grad", "cache_write",
                                            "cached_attention", "gram", "map", "matmul", "pack",
                                            "scatter_add", "sparse_matmul", "streamed_matmul"));
}

INSTANTIATE_TEST_SUITE_P(Processors, CpuSchedules, testing::Values("haswell", "znver4", "grace"),
                         [](const auto &info) { return info.param; });

} // namespace
} // namespace nc
