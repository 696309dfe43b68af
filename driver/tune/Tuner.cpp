// One step times a candidate of every kernel at once. Each round has three parts:
//
//   screen   a few candidates of each kernel, three runs each; the fastest is its challenger
//   duel     challengers and holders in pairs of runs, since the fastest of several may be lucky
//   check    the step's numbers with the winners
//
// At the end the whole step runs in pairs, with no profile, before and after.
#include "driver/tune/Tuner.h"

#include "codegen/KernelKeys.h"
#include "dialect/analysis/Kernels.h"
#include "driver/tune/Agreement.h"
#include "driver/tune/Climb.h"
#include "runtime/support/Clock.h"
#include "runtime/support/Error.h"

using namespace mlir;

namespace nc {
namespace {

constexpr int ScreenRuns = 3;
constexpr size_t MostCandidates = 8;
/// Each candidate is compiled, so only so many of the slowest kernels take part in a round.
constexpr size_t MostKernels = 24;
/// A kernel with less of the step than this is left alone.
constexpr double LeastShare = 0.002;
constexpr int FewestPairs = 5;
constexpr int MostDuelPairs = 15;
constexpr int MostFinalPairs = 60;
/// Of the time, for the last comparison.
constexpr double FinalShare = 0.15;

/// The error of a matmul's operand, or a few times that where it is f32.
double roundingOf(ModuleOp module) {
  WalkResult found = module.walk([](Operation *op) {
    auto reads = op->getAttrOfType<PrecisionAttr>("reads");
    return reads && reads.getValue() != Precision::F32 ? WalkResult::interrupt()
                                                       : WalkResult::advance();
  });
  return found.wasInterrupted() ? 0x1p-10 : 0x1p-20;
}

struct Subject {
  Climb climb;
  std::string key;
  /// In one step.
  double startSeconds = 0;
  double seconds = 0;

  std::string name() const { return func::FuncOp(climb.kernels().front()).getName().str(); }

  double secondsIn(const KernelTimes &times) const {
    double sum = 0;
    for (func::FuncOp kernel : climb.kernels())
      if (auto found = times.find(kernel.getName().str()); found != times.end())
        sum += found->second;
    return sum;
  }

  void assign(Variant &variant, ScheduleAttr schedule) const {
    for (func::FuncOp kernel : climb.kernels())
      variant[kernel.getName().str()] = schedule;
  }
};

struct Challenge {
  Subject *subject;
  ScheduleAttr schedule;
  /// Its time over the holder's.
  double ratio = 1;
};

class Tuner {
public:
  Tuner(Driver &driver, ModuleOp module, int64_t deadline)
      : driver(driver), module(module), deadline(deadline),
        finalSeconds(FinalShare * secondsLeft()) {
    KernelKeys keys;
    llvm::MapVector<std::string, SmallVector<func::FuncOp>, llvm::StringMap<unsigned>> byKey;
    for (auto kernel : module.getOps<func::FuncOp>())
      if (isKernel(kernel))
        byKey[keys.of(kernel)].push_back(kernel);
    Scheduler decide = driver.backend().schedulerFor(module);
    for (auto &[key, kernels] : byKey)
      subjects.push_back({Climb(kernels, decide), key});
  }

  Tuning run() {
    weighKernels();
    while (runRound()) {
    }
    confirm();
    for (Subject &subject : subjects) {
      result.file.items.push_back(itemFor(subject));
      result.hasMore = result.hasMore || (matters(subject) && subject.climb.candidatesLeft());
    }
    if (result.hasMore && !result.timed)
      result.secondsForRound = secondsToScreen(1) + secondsToDuel() + secondsToConfirm();
    return std::move(result);
  }

private:
  // The budget.

  double secondsLeft() const { return -secondsSince(deadline); }
  double secondsToSearch() const {
    return secondsLeft() - std::max(finalSeconds, secondsToConfirm());
  }
  double secondsToScreen(size_t candidates) const {
    return static_cast<double>(candidates + 1) * (buildSeconds + ScreenRuns * stepSeconds) +
           stepSeconds;
  }
  double secondsToConfirm() const { return 2 * buildSeconds + 2 * (FewestPairs + 1) * stepSeconds; }
  /// Comparing all results takes about as long as drawing the arguments for a trial.
  double secondsToCheck() const {
    return (agreement ? 1 : 2 + Agreement::Steps) * stepSeconds + buildSeconds;
  }
  double secondsToDuel() const { return secondsToConfirm() + secondsToCheck(); }

  std::unique_ptr<Trial> build(ArrayRef<Variant> variants,
                               Trial::Clock clock = Trial::Clock::EachKernel) {
    int64_t start = nanoseconds();
    auto trial = std::make_unique<Trial>(driver, module, variants, clock);
    buildSeconds = secondsSince(start) / static_cast<double>(variants.size());
    return trial;
  }

  /// Follows the machine's speed, which other programs change.
  KernelTimes timeKernels(Trial &trial, size_t variant) {
    int64_t start = nanoseconds();
    KernelTimes times = trial.timeKernels(variant);
    stepSeconds += (secondsSince(start) - stepSeconds) / 4;
    return times;
  }

  /// Calls `time(0)` and `time(1)`, each first in turn so that a drift favours neither.
  template <typename Time>
  auto runPairs(Trial &trial, int most, llvm::function_ref<double()> secondsToSpare, Time time) {
    trial.run(0);
    trial.run(1);
    std::vector<std::array<decltype(time(0)), 2>> pairs;
    for (int pair = 0; pair < most; ++pair) {
      if (pair >= FewestPairs ? secondsToSpare() < 2 * stepSeconds : pair > 0 && secondsLeft() < 0)
        break;
      auto &times = pairs.emplace_back();
      for (int side : {pair % 2, 1 - pair % 2})
        times[side] = time(side);
    }
    return pairs;
  }

  // The search.

  bool matters(const Subject &subject) const {
    return subject.seconds > 0 && subject.seconds >= LeastShare * kernelSeconds;
  }

  Variant holders() const {
    Variant variant;
    for (const Subject &subject : subjects)
      if (subject.climb.best() != subject.climb.start())
        subject.assign(variant, subject.climb.best());
    return variant;
  }

  Variant holdersWith(ArrayRef<Challenge> challenges) const {
    Variant variant = holders();
    for (const Challenge &challenge : challenges)
      challenge.subject->assign(variant, challenge.schedule);
    return variant;
  }

  static double medianSeconds(const Subject &subject, ArrayRef<KernelTimes> runs) {
    std::vector<double> seconds;
    for (const KernelTimes &times : runs)
      seconds.push_back(subject.secondsIn(times));
    return median(seconds);
  }

  void weighKernels() {
    std::unique_ptr<Trial> trial = build(Variant());
    result.file.device = ScheduleDevice::of(trial->artifact());
    trial->run(0);
    std::vector<KernelTimes> runs;
    std::vector<double> steps;
    do {
      int64_t start = nanoseconds();
      runs.push_back(trial->timeKernels(0));
      steps.push_back(secondsSince(start));
    } while (runs.size() < ScreenRuns && secondsLeft() > steps.back());
    result.secondsBefore = stepSeconds = median(steps);
    for (Subject &subject : subjects)
      kernelSeconds += subject.seconds = subject.startSeconds = medianSeconds(subject, runs);
    std::ranges::sort(subjects, std::greater<>(), &Subject::seconds);
  }

  /// False once there is no time or no candidate left.
  bool runRound() {
    std::vector<std::vector<Challenge>> heats;
    while (heats.size() < MostCandidates &&
           secondsToScreen(heats.size() + 1) + secondsToDuel() < secondsToSearch()) {
      std::vector<Challenge> heat;
      for (Subject &subject : subjects)
        if (heat.size() < MostKernels && matters(subject) && subject.climb.candidatesLeft())
          heat.push_back({&subject, subject.climb.takeCandidate()});
      if (heat.empty())
        break;
      heats.push_back(std::move(heat));
    }
    if (heats.empty())
      return false;
    std::vector<Challenge> challengers = screen(heats);
    if (!challengers.empty() && secondsToDuel() + secondsToConfirm() < secondsLeft())
      duel(challengers);
    return true;
  }

  std::vector<Challenge> screen(std::vector<std::vector<Challenge>> &heats) {
    std::vector<Variant> variants{holders()};
    for (const std::vector<Challenge> &heat : heats)
      variants.push_back(holdersWith(heat));
    std::unique_ptr<Trial> trial = build(variants);
    trial->run(0);
    std::vector<std::vector<KernelTimes>> runs(variants.size());
    // Candidates may be much slower than the plan allowed for.
    for (size_t run = 0; run < ScreenRuns * variants.size(); ++run)
      if (run == 0 || secondsToSearch() > secondsToDuel())
        runs[run % variants.size()].push_back(timeKernels(*trial, run % variants.size()));

    llvm::MapVector<Subject *, Challenge> fastest;
    for (auto [heat, own] : llvm::zip(heats, llvm::drop_begin(runs)))
      for (Challenge &challenge : heat) {
        if (own.empty())
          continue;
        Subject &subject = *challenge.subject;
        challenge.ratio = medianSeconds(subject, own) / medianSeconds(subject, runs.front());
        subject.climb.record(challenge.schedule, challenge.ratio);
        ++result.timed;
        if (challenge.ratio < fastest.lookup(&subject).ratio)
          fastest[&subject] = challenge;
      }
    return {fastest.values().begin(), fastest.values().end()};
  }

  void duel(ArrayRef<Challenge> challengers) {
    std::unique_ptr<Trial> trial = build({holders(), holdersWith(challengers)});
    auto pairs = runPairs(
        *trial, MostDuelPairs, [&] { return secondsToSearch() - secondsToCheck(); },
        [&](int side) { return timeKernels(*trial, side); });
    std::vector<Challenge> winners;
    for (const auto &[subject, schedule, screened] : challengers) {
      std::vector<double> ratios;
      for (const auto &[holder, challenger] : pairs)
        ratios.push_back(subject->secondsIn(challenger) / subject->secondsIn(holder));
      subject->climb.record(schedule, median(ratios));
      if (winsReliably(ratios))
        winners.push_back({subject, schedule, median(ratios)});
    }
    if (winners.empty())
      return;

    // The holders of the first duel that has winners are the schedules that it all started from.
    if (!agreement) {
      // The duel has learnt its one batch. An optimizer's second step is more like any other.
      trial->resetArguments();
      trial->run(0);
      agreement.emplace(trial->session(), trial->entry(0), roundingOf(module));
    }
    if (const auto &name = agreement->undefinedResult())
      throw Error("cannot check the numbers of other schedules: on random arguments, the result '" +
                  *name + "' is not finite");
    bool allAgree = !agreement->findWrongResult(trial->session(), trial->entry(1));
    trial.reset();
    for (const Challenge &winner : winners)
      if (allAgree || (buildSeconds + secondsToCheck() < secondsToSearch() && agreesAlone(winner)))
        accept(winner);
  }

  bool agreesAlone(const Challenge &winner) {
    std::unique_ptr<Trial> trial = build(holdersWith(winner), Trial::Clock::WholeStep);
    std::optional<std::string> wrong =
        agreement->findWrongResult(trial->session(), trial->entry(0));
    if (wrong)
      llvm::errs() << "ncc: warning: " << winner.subject->name() << " does not get "
                   << winner.schedule << ", which changes '" << *wrong
                   << "' by more than rounding does\n";
    return !wrong;
  }

  static void accept(const Challenge &winner) {
    winner.subject->climb.moveTo(winner.schedule);
    winner.subject->seconds *= winner.ratio;
  }

  void confirm() {
    result.winners = llvm::count_if(subjects, [](const Subject &subject) {
      return subject.climb.best() != subject.climb.start();
    });
    if (result.winners == 0)
      return;
    std::unique_ptr<Trial> trial = build({Variant(), holders()}, Trial::Clock::WholeStep);
    std::vector<double> before;
    std::vector<double> ratios;
    for (auto [first, tuned] : runPairs(
             *trial, MostFinalPairs, [&] { return secondsLeft() - stepSeconds; },
             [&](int side) { return trial->run(side); })) {
      before.push_back(first);
      ratios.push_back(tuned / first);
      result.pairsWon += tuned < first;
    }
    result.pairs = std::ssize(ratios);
    result.secondsBefore = median(before);
    result.medianRatio = median(ratios);
    result.stepGained = result.pairs >= FewestPairs && 2 * result.pairsWon > result.pairs;
  }

  ScheduleItem itemFor(const Subject &subject) const {
    const Climb &climb = subject.climb;
    ScheduleItem item{.name = subject.name(),
                      .key = subject.key,
                      .schedule = result.stepGained ? climb.best() : climb.start(),
                      .costModel = climb.costModel(),
                      .seconds = result.stepGained ? subject.seconds : subject.startSeconds};
    if (item.schedule == item.costModel) {
      item.schedule = nullptr;
      item.costModelSeconds = item.seconds;
    } else if (climb.start() == item.costModel) {
      item.costModelSeconds = subject.startSeconds;
    }
    return item;
  }

  Driver &driver;
  ModuleOp module;
  int64_t deadline;
  double finalSeconds;
  /// The slowest first.
  std::vector<Subject> subjects;
  std::optional<Agreement> agreement;
  /// To compile and load one variant; to run it; and what its kernels took at the start.
  double buildSeconds = 0;
  double stepSeconds = 0;
  double kernelSeconds = 0;
  Tuning result;
};

} // namespace

Tuning tune(Driver &driver, ModuleOp module, int64_t deadline) {
  return Tuner(driver, module, deadline).run();
}

} // namespace nc
