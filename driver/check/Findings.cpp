#include "driver/check/Findings.h"

#include "dialect/ir/Verify.h"
#include "runtime/support/Error.h"

#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace nc {

static raw_ostream &startLine(Outcome outcome) {
  constexpr std::array Labels{"  ok    ", "  untested ", "  WRONG "};
  return llvm::outs() << Labels[static_cast<size_t>(outcome)];
}

static std::string positionOf(int64_t index, ArrayRef<int64_t> shape) {
  Shape position(shape);
  for (int64_t &size : llvm::reverse(position))
    size = std::exchange(index, index / size) % size;
  return llvm::formatv("[{0}]", llvm::make_range(position.begin(), position.end()));
}

void Findings::add(const Draw &draw, std::vector<Verdict> verdicts) {
  trials.push_back({draw, std::move(verdicts)});
}

void Findings::addSlopes(StringRef function, SlopeVerdict verdict) {
  slopes.emplace_back(function, std::move(verdict));
}

Outcome Findings::outcome() const {
  if (!isRight(trials.back().verdicts))
    return Outcome::Wrong;
  bool hasGaps = llvm::any_of(trials.front().verdicts, std::mem_fn(&Verdict::untested));
  Outcome worst = hasGaps ? Outcome::Untested : Outcome::Ok;
  for (const auto &[function, verdict] : slopes)
    worst = std::max(worst, verdict.outcome);
  return worst;
}

bool Findings::testedAnything() const {
  return llvm::any_of(trials, [](const Trial &trial) {
    return trial.verdicts.empty() || llvm::any_of(trial.verdicts, [](const Verdict &verdict) {
             return 4 * verdict.untested() <= 3 * verdict.size;
           });
  });
}

void Findings::printResult(size_t index) const {
  func::FuncOp function = entry;
  std::string name(resultName(function, index));
  if (const Verdict &last = trials.back().verdicts[index]; last.wrong) {
    startLine(Outcome::Wrong) << llvm::formatv(
        "{0}: {1} of {2} elements; at {3} expected {4:e7}, but got {5:e7}, tolerance {6:e1}{7}\n",
        name, last.wrong, last.size,
        positionOf(last.worst, cast<ShapedType>(function.getResultTypes()[index]).getShape()),
        last.expected, last.actual, last.tolerance,
        trials.size() > 1 ? "; with random arguments at " + trials.back().draw.name() : "");
    return;
  }
  const Verdict &verdict = trials.front().verdicts[index];
  startLine(verdict.untested() ? Outcome::Untested : Outcome::Ok) << name << ": ";
  if (verdict.untested())
    llvm::outs() << llvm::formatv("{0} of {1} elements are {2} at these arguments",
                                  verdict.untested(), verdict.size,
                                  !verdict.illConditioned ? "undefined"
                                  : !verdict.undefined    ? "ill-conditioned"
                                                          : "undefined or ill-conditioned");
  if (verdict.untested() < verdict.size)
    llvm::outs() << llvm::formatv("{0}error {1:e1}, tolerance {2:e1}",
                                  verdict.untested() ? "; the others have " : "", verdict.error,
                                  verdict.tolerance);
  llvm::outs() << "\n";
}

void Findings::printOtherScales() const {
  std::vector<std::string> gaps;
  for (const Trial &trial : llvm::drop_begin(trials)) {
    int64_t untested = 0, size = 0;
    for (const Verdict &verdict : trial.verdicts) {
      untested += verdict.untested();
      size += verdict.size;
    }
    if (untested)
      gaps.push_back(
          llvm::formatv("{0} of {1} elements at {2}", untested, size, trial.draw.name()));
  }
  if (!gaps.empty())
    startLine(Outcome::Untested) << "at other scales: " << llvm::join(gaps, ", ") << "\n";
}

void Findings::print() const {
  for (const auto &[function, verdict] : slopes)
    startLine(verdict.outcome) << "the gradient of @" << function << " " << verdict.text << "\n";
  for (size_t i = 0; i < trials.front().verdicts.size(); ++i)
    printResult(i);
  if (outcome() != Outcome::Wrong)
    printOtherScales();
}

void Summary::add(const Findings &findings) {
  if (findings.outcome() == Outcome::Wrong)
    wrong.push_back("@" + func::FuncOp(findings.entry).getName().str());
  else if (findings.outcome() == Outcome::Ok)
    ++matching;
  else
    ++(findings.testedAnything() ? partlyTested : untested);
}

void Summary::conclude(ArrayRef<std::string> unfiredRules) const {
  for (const std::string &rule : unfiredRules)
    llvm::outs() << "rule " << rule << " never fired, so it is untested\n";
  if (!wrong.empty())
    throw Error("wrong numbers in " + llvm::join(wrong, ", "));
  if (matching + partlyTested == 0)
    throw Error("nothing could be tested: every result is undefined or ill-conditioned");
  std::vector<std::string> parts;
  auto count = [&](int64_t number, StringRef one, StringRef many) {
    if (number)
      parts.push_back(llvm::formatv("{0} {1}", number, number == 1 ? one : many));
  };
  count(matching, "entry matches the reference", "entries match the reference");
  count(partlyTested, "entry matches the reference where tested, and is partly untested",
        "entries match the reference where tested, and are partly untested");
  count(untested, "entry is untested", "entries are untested");
  count(std::ssize(unfiredRules), "rule never fired", "rules never fired");
  llvm::outs() << llvm::join(parts, "; ") << "\n";
}

} // namespace nc
