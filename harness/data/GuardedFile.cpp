#include "harness/data/GuardedFile.h"

#include "runtime/support/Files.h"

#include <cstring>
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

namespace nc {
namespace {

constexpr size_t PieceBytes = 8 * GuardedFile::BlockBytes;

std::array<int64_t, 4> stampOf(const struct stat &status) {
  return {static_cast<int64_t>(status.st_ino), status.st_size, status.st_ctim.tv_sec,
          status.st_ctim.tv_nsec};
}

} // namespace

InputFile::InputFile(std::string name) : path(std::move(name)) {
  // A corpus may have more shards than the usual soft limit of 1024 open files.
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) == 0 && limit.rlim_cur < limit.rlim_max) {
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
  }
  descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0)
    throw Error("cannot read " + path + ": " + std::strerror(errno));
}

InputFile::~InputFile() { close(descriptor); }

uint64_t InputFile::size() const { return lseek(descriptor, 0, SEEK_END); }

std::string InputFile::read(uint64_t offset, size_t size) const {
  std::string bytes(size, '\0');
  size_t done = 0;
  while (done < size) {
    ssize_t count = pread(descriptor, &bytes[done], size - done, static_cast<off_t>(offset + done));
    if (count == 0)
      break;
    if (count < 0 && errno != EINTR)
      throw Error("cannot read " + path + ": " + std::strerror(errno));
    done += std::max<ssize_t>(count, 0);
  }
  bytes.resize(done);
  return bytes;
}

GuardedFile::GuardedFile(const std::string &path, uint64_t offset, uint64_t size,
                         const std::function<void(std::string_view)> &visit)
    : file(path), offset(offset), size(size) {
  if (struct stat status{}; fstat(file.descriptor, &status) == 0)
    stamp = stampOf(status);
  for (uint64_t start = 0; start < size; start += PieceBytes) {
    size_t count = std::min(PieceBytes, size - start);
    std::string piece = file.read(offset + start, count);
    if (piece.size() < count)
      fail();
    for (size_t at = 0; at < count; at += BlockBytes)
      sums.push_back(checksum(std::string_view(piece).substr(at, BlockBytes)));
    visit(piece);
  }
}

void GuardedFile::fail() const {
  throw ChangedFile(file.path + " has changed since it was opened");
}

std::string GuardedFile::readBlocks(const InputFile &from, uint64_t start, uint64_t count) const {
  count = std::min((count + BlockBytes - 1) / BlockBytes * BlockBytes, size - start);
  std::string bytes = from.read(offset + start, count);
  if (bytes.size() < count)
    fail();
  for (size_t at = 0; at < count; at += BlockBytes)
    if (checksum(std::string_view(bytes).substr(at, BlockBytes)) != sums[(start + at) / BlockBytes])
      fail();
  return bytes;
}

std::string GuardedFile::read(uint64_t start, size_t count) const {
  size_t before = start % BlockBytes;
  return readBlocks(file, start - before, before + count).substr(before, count);
}

void GuardedFile::verify() const {
  std::scoped_lock lock(mutex);
  // A file that was removed stays whole for as long as it is open.
  struct stat status{};
  if (stat(file.path.c_str(), &status) != 0 || stampOf(status) == stamp)
    return;
  if (status.st_size != stamp[1])
    fail();
  InputFile present(file.path);
  for (uint64_t start = 0; start < size; start += PieceBytes)
    readBlocks(present, start, PieceBytes);
  stamp = stampOf(status);
}

} // namespace nc
