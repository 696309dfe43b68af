// A large file that is read in pieces for as long as a run lasts, and must not change meanwhile.
#pragma once

#include "runtime/support/Error.h"

#include <array>
#include <cstdint>
#include <functional>
#include <mutex>
#include <string>
#include <vector>

namespace nc {

/// What a `GuardedFile` throws. All that was read before is right.
class ChangedFile : public Error {
public:
  using Error::Error;
};

/// An open file. Unlike a mapped one, it gives an error and no signal if it is cut short.
class InputFile {
public:
  explicit InputFile(std::string path);
  ~InputFile();
  InputFile(const InputFile &) = delete;
  InputFile &operator=(const InputFile &) = delete;

  uint64_t size() const;
  /// Fewer bytes if the file ends sooner.
  std::string read(uint64_t offset, size_t size) const;

  const std::string path;

private:
  friend class GuardedFile;
  int descriptor;
};

/// Keeps a checksum of each block of a stretch of a file, so that no read gives other bytes than
/// the first one did. It may be shared between threads.
class GuardedFile {
public:
  /// Reads the stretch once, and shows it to `visit` in pieces that are whole blocks, but the last.
  GuardedFile(const std::string &path, uint64_t offset, uint64_t size,
              const std::function<void(std::string_view)> &visit);

  /// `start` counts from that of the stretch. Throws if these bytes have changed.
  std::string read(uint64_t start, size_t count) const;
  /// Throws if the file that now has this name differs anywhere in the stretch. That takes one
  /// system call, unless the file was touched.
  void verify() const;

  static constexpr size_t BlockBytes = 1 << 13;

private:
  using Stamp = std::array<int64_t, 4>;
  std::string readBlocks(const InputFile &from, uint64_t start, uint64_t count) const;
  [[noreturn]] void fail() const;

  InputFile file;
  uint64_t offset;
  uint64_t size;
  std::vector<uint64_t> sums;
  mutable std::mutex mutex;
  mutable Stamp stamp{};
};

} // namespace nc
