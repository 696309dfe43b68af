// The rate at which all cores together read a buffer of the given size, again and again.
//   g++ -O2 -march=native -pthread bandwidth.cpp -o bandwidth && ./bandwidth BYTES
#include <algorithm>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <sys/mman.h>
#include <thread>
#include <vector>

namespace {

/// Reading one word moves the whole line, on any width of vectors.
struct alignas(64) Line {
  uint64_t word;
};
constexpr size_t HugePage = 2 << 20;
constexpr int Passes = 20;

/// Some processors need several streams, or a prefetch, to keep their memory busy.
template <size_t Streams, size_t Ahead> void readAll(const Line *lines, size_t count) {
  uint64_t sum = 0;
  size_t each = count / Streams;
  for (int pass = 0; pass < Passes; ++pass) {
    for (size_t i = 0; i < each; ++i)
      for (size_t stream = 0; stream < Streams; ++stream) {
        if (Ahead > 0)
          __builtin_prefetch(lines + stream * each + i + Ahead);
        sum += lines[stream * each + i].word;
      }
    asm volatile("" : "+r"(sum) : : "memory");
  }
}

} // namespace

int main(int argc, char **argv) {
  size_t bytes = argc == 2 ? std::strtoull(argv[1], nullptr, 10) : 0;
  size_t padded = (bytes / HugePage + 2) * HugePage;
  auto *lines = static_cast<Line *>(bytes ? std::aligned_alloc(HugePage, padded) : nullptr);
  if (!lines) {
    std::fputs("usage: bandwidth BYTES\n", stderr);
    return 2;
  }
  madvise(lines, padded, MADV_HUGEPAGE);
  std::memset(lines, 1, padded);

  size_t cores = std::thread::hardware_concurrency(), each = bytes / sizeof(Line) / cores;
  double best = 0;
  for (auto read : {readAll<1, 0>, readAll<1, 32>, readAll<2, 32>, readAll<4, 0>, readAll<4, 16>}) {
    auto start = std::chrono::steady_clock::now();
    std::vector<std::thread> threads;
    for (size_t core = 0; core < cores; ++core)
      threads.emplace_back(read, lines + core * each, each);
    for (std::thread &thread : threads)
      thread.join();
    std::chrono::duration<double> took = std::chrono::steady_clock::now() - start;
    best = std::max(best, 1e-9 * Passes * static_cast<double>(bytes) / took.count());
  }
  std::printf("{\"gb_per_s\": %.1f}\n", best);
}
