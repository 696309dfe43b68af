#include "runtime/cuda/Branches.h"

#include <algorithm>

namespace nc::cuda {
namespace {

Owned<Event> makeEvent() {
  const Driver &driver = Driver::get();
  return Owned<Event>::make(driver.eventCreate, driver.eventDestroy, EventDisableTiming);
}

template <typename Clock> void raise(Clock &clock, const Clock &other) {
  for (size_t branch = 0; branch < clock.size(); ++branch)
    clock[branch] = std::max(clock[branch], other[branch]);
}

} // namespace

Branches::Branches(Stream main) : streams{main}, fork(makeEvent()) {
  for (size_t branch = 1; branch < Count; ++branch)
    streams[branch] = owned.emplace_back(
        Owned<Stream>::make(driver.streamCreate, driver.streamDestroy, StreamNonBlocking));
}

std::map<Address, Branches::Use>::iterator Branches::cutAt(Address address) {
  auto holder = std::prev(uses.upper_bound(address));
  return uses.try_emplace(address, holder->second).first;
}

Branches::Clock Branches::clockOf(size_t branch) const {
  return jobs[branch].empty() ? Clock{} : jobs[branch].back().after;
}

/// The branch whose last job is the latest that is needed anyway. Failing that, the one that has
/// been idle longest, since the job will wait for it too.
size_t Branches::choose(const Clock &needed) const {
  auto rank = [&](size_t branch) {
    auto last = static_cast<int64_t>(jobs[branch].empty() ? 0 : jobs[branch].back().number);
    return needed[branch] == jobs[branch].size() ? last : -last;
  };
  size_t best = 0;
  for (size_t branch = 1; branch < Count; ++branch)
    if (rank(branch) > rank(best))
      best = branch;
  return best;
}

Branches::Clock Branches::wait(size_t branch, const Clock &needed) {
  Clock clock = clockOf(branch);
  // The latest job first, as it may already stand behind the others.
  while (true) {
    const Job *latest = nullptr;
    for (size_t other = 0; other < Count; ++other)
      if (needed[other] > clock[other])
        if (const Job &job = jobs[other][needed[other] - 1]; !latest || job.number > latest->number)
          latest = &job;
    if (!latest)
      return clock;
    driver.streamWaitEvent(streams[branch], latest->done, 0);
    raise(clock, latest->after);
  }
}

void Branches::add(std::span<const Access> accesses, const std::function<void(Stream)> &submit) {
  if (added++ == 0)
    driver.eventRecord(fork, streams[0]);
  Clock needed{};
  for (const Access &access : accesses)
    for (auto end = cutAt(access.start + access.bytes), use = cutAt(access.start); use != end;
         ++use) {
      raise(needed, use->second.written);
      if (access.writes)
        raise(needed, use->second.read);
    }
  for (size_t branch = 0; branch < Count; ++branch)
    if (needed[branch] > 0)
      raise(needed, jobs[branch][needed[branch] - 1].after);

  size_t branch = choose(needed);
  if (branch > 0 && jobs[branch].empty())
    driver.streamWaitEvent(streams[branch], fork, 0);
  Clock after = wait(branch, needed);
  submit(streams[branch]);
  size_t count = after[branch] = jobs[branch].size() + 1;
  driver.eventRecord(jobs[branch].emplace_back(Job{makeEvent(), after, added}).done,
                     streams[branch]);

  for (const Access &access : accesses) {
    auto end = cutAt(access.start + access.bytes);
    auto first = cutAt(access.start);
    if (access.writes && first != end) {
      uses.erase(std::next(first), end);
      first->second = {};
      first->second.written[branch] = count;
    }
    for (auto use = first; !access.writes && use != end; ++use)
      use->second.read[branch] = count;
  }
}

void Branches::join() {
  Clock all{};
  for (size_t branch = 0; branch < Count; ++branch)
    all[branch] = jobs[branch].size();
  wait(0, all);
}

} // namespace nc::cuda
