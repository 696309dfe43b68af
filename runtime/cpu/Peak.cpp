#include "runtime/cpu/Peak.h"

#include "runtime/cpu/ThreadPool.h"
#include "runtime/support/Clock.h"

#include <algorithm>

namespace nc {
namespace {

constexpr int Chains = 12;
constexpr int Rounds = 400'000;

/// Returns the FLOPs done. Enough independent chains hide the latency of each multiply-add.
template <typename Vector> [[gnu::always_inline]] inline double multiplyAndAdd() {
  volatile float opaque = 0.5F;
  Vector factor = Vector{} + opaque;
  Vector chains[Chains];
  for (Vector &chain : chains)
    chain = Vector{} + opaque;
  for (int round = 0; round < Rounds; ++round)
#pragma GCC unroll 12
    for (Vector &chain : chains)
      chain = chain * factor + factor;
  for (const Vector &chain : chains)
    for (size_t lane = 0; lane < sizeof(Vector) / sizeof(float); ++lane)
      opaque = chain[lane];
  return 2.0 * Rounds * Chains * sizeof(Vector) / sizeof(float);
}

using Floats4 = float __attribute__((vector_size(16)));

#if defined(__x86_64__)
using Floats8 = float __attribute__((vector_size(32)));
using Floats16 = float __attribute__((vector_size(64)));
[[gnu::target("avx512f")]] double onAvx512() { return multiplyAndAdd<Floats16>(); }
[[gnu::target("avx2,fma")]] double onAvx2() { return multiplyAndAdd<Floats8>(); }
#endif

double onWidestVectors() {
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx512f"))
    return onAvx512();
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
    return onAvx2();
#endif
  return multiplyAndAdd<Floats4>();
}

} // namespace

double measurePeakFlops(int threads) {
  ThreadPool pool(threads);
  double best = 0;
  // On a busy machine, one attempt that is interrupted could take up all of the time.
  int64_t start = nanoseconds();
  for (int tried = 0; tried < 8 || secondsSince(start) < 0.03; ++tried) {
    std::atomic<double> flops = 0;
    int64_t attempt = nanoseconds();
    pool.crew().run(2 * threads, 0, [&](uint32_t, int) { flops += onWidestVectors(); });
    best = std::max(best, flops / secondsSince(attempt));
  }
  return best;
}

} // namespace nc
