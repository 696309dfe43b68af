#include "runtime/cpu/Waves.h"

namespace nc {
namespace {

constexpr size_t MostLaunches = 256;
constexpr int64_t FillingTasksPerThread = 8;

struct Use {
  BufferRef buffer;
  bool writes;
};

bool collide(const Use &a, const Use &b) {
  const BufferRef &x = a.buffer;
  const BufferRef &y = b.buffer;
  return (a.writes || b.writes) && x.space == y.space &&
         (x.space != BufferRef::Space::Port || x.port == y.port) && x.offset < y.offset + y.bytes &&
         y.offset < x.offset + x.bytes;
}

std::vector<Use> usesOf(const Entry &entry, const Launch &launch, const Kernel &kernel) {
  std::vector<Use> uses;
  for (BufferRef buffer : launch.buffers) {
    // A result that replaces an argument is the same memory.
    if (buffer.space == BufferRef::Space::Port && buffer.port >= entry.arguments.size())
      buffer.port =
          entry.results[buffer.port - entry.arguments.size()].replaces.value_or(buffer.port);
    uses.push_back({buffer, uses.size() >= kernel.arguments});
  }
  return uses;
}

} // namespace

std::vector<Wave> findWaves(const Artifact &artifact, const Entry &entry, int64_t threads) {
  std::vector<Wave> waves;
  Wave wave;
  std::vector<Use> held;
  auto close = [&](size_t next) {
    if (wave.ends.size() > 1)
      waves.push_back(std::move(wave));
    wave = {.first = next};
    held.clear();
  };
  for (size_t step = 0; step < entry.body.steps.size(); ++step) {
    const auto *launch = std::get_if<Launch>(&entry.body.steps[step]);
    const Kernel *kernel = launch ? &artifact.kernels[launch->kernel] : nullptr;
    if (!kernel || kernel->phases.size() != 1 || kernel->workspaceBytes > 0 ||
        kernel->phases[0].tasks > FillingTasksPerThread * threads) {
      close(step + 1);
      continue;
    }
    std::vector<Use> uses = usesOf(entry, *launch, *kernel);
    bool independent = wave.ends.size() < MostLaunches;
    for (const Use &use : uses)
      for (const Use &other : held)
        independent &= !collide(use, other);
    if (!independent)
      close(step);
    wave.ends.push_back((wave.ends.empty() ? 0 : wave.ends.back()) + kernel->phases[0].tasks);
    held.insert(held.end(), uses.begin(), uses.end());
  }
  close(0);
  return waves;
}

} // namespace nc
