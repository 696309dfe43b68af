#include "driver/tune/Climb.h"

#include <cmath>

using namespace mlir;

namespace nc {

/// A smaller gain comes and goes with where code and data happen to lie.
constexpr double LeastGain = 0.02;

Climb::Climb(SmallVector<func::FuncOp> kernels, Scheduler decide)
    : members(std::move(kernels)), decide(std::move(decide)) {
  Choices choices(members.front().getContext(), nullptr);
  this->decide(members.front(), choices);
  picked = choices.schedule();
  taken.insert(start());
  moveTo(start());
}

ScheduleAttr Climb::completed(ScheduleAttr partial) const {
  for (func::FuncOp kernel : members) {
    Choices choices(kernel.getContext(), partial);
    decide(kernel, choices);
    if (!choices.brokenRule().empty())
      return nullptr;
    partial = choices.schedule();
  }
  return partial;
}

/// A neighbour leaves the later settings to the cost model, which has been beaten on some.
ScheduleAttr Climb::withGainsKept(ScheduleAttr partial) const {
  auto settings = llvm::to_vector(partial.getSettings());
  for (NamedAttribute setting : current.getSettings())
    if (!partial.lookup(setting.getName()) &&
        setting.getValue() != picked.lookup(setting.getName()))
      settings.push_back(setting);
  return ScheduleAttr::get(partial.getContext(), partial.getKind(), settings);
}

void Climb::moveTo(ScheduleAttr candidate) {
  current = candidate;
  isFilled = false;
}

size_t Climb::candidatesLeft() {
  if (!std::exchange(isFilled, true))
    fillQueue();
  return queue.size();
}

void Climb::fillQueue() {
  Choices choices(current.getContext(), current);
  decide(members.front(), choices);
  queue.clear();
  auto offer = [&](ScheduleAttr whole, Change change) {
    if (!whole || taken.contains(whole) || llvm::is_contained(queue, whole))
      return;
    queue.push_back(whole);
    changes[whole] = change;
  };
  // A start that was given may well be worse.
  offer(completed(picked), {});
  for (ScheduleAttr partial : choices.neighbours()) {
    ArrayRef<NamedAttribute> settings = partial.getSettings();
    ScheduleAttr kept = completed(withGainsKept(partial));
    offer(kept ? kept : completed(partial),
          settings.empty() ? Change(nullptr, partial.getKind())
                           : Change(settings.back().getName(), settings.back().getValue()));
  }
}

ScheduleAttr Climb::takeCandidate() {
  // A change that helped beside other settings probably helps beside these.
  const auto *next = std::ranges::min_element(
      queue, {}, [&](ScheduleAttr each) { return ratios.lookup_or(changes.at(each), 1); });
  ScheduleAttr candidate = *next;
  queue.erase(next);
  taken.insert(candidate);
  return candidate;
}

void Climb::record(ScheduleAttr candidate, double ratio) { ratios[changes.at(candidate)] = ratio; }

double median(std::vector<double> values) {
  llvm::sort(values);
  return (values[values.size() / 2] + values[(values.size() - 1) / 2]) / 2;
}

bool winsReliably(ArrayRef<double> ratios) {
  auto pairs = static_cast<double>(ratios.size());
  auto wins = static_cast<double>(llvm::count_if(ratios, [](double ratio) { return ratio < 1; }));
  // A sign test: between equals, wins less losses has a deviation of the root of the pairs.
  return 2 * wins - pairs > 2 * std::sqrt(pairs) && median(ratios) <= 1 - LeastGain;
}

} // namespace nc
