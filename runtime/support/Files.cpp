#include "runtime/support/Files.h"

#include "runtime/support/Error.h"
#include "runtime/support/Inputs.h"

#include <atomic>
#include <cerrno>
#include <climits>
#include <cstdlib>
#include <cstring>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace nc {
namespace {

[[noreturn]] void fail(const char *action, const std::string &path, int code = errno) {
  throw Error(std::string("cannot ") + action + " " + path + ": " + std::strerror(code));
}

class Descriptor {
public:
  Descriptor(const std::string &path, int flags, const char *action)
      : number(open(path.c_str(), flags | O_CLOEXEC, 0666)) {
    if (number < 0)
      fail(action, path);
  }
  ~Descriptor() { close(number); }
  Descriptor(const Descriptor &) = delete;
  Descriptor &operator=(const Descriptor &) = delete;

  const int number;
};

std::string readToEnd(int descriptor, const std::string &path, uint64_t limit) {
  auto checkSize = [&](uint64_t size) {
    if (size > limit)
      throw Error(path + " is larger than the limit of " + std::to_string(limit) + " bytes");
  };
  std::string bytes;
  struct stat status{};
  if (fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode)) {
    checkSize(status.st_size);
    bytes.reserve(status.st_size);
  }
  char block[1 << 16];
  while (ssize_t count = read(descriptor, block, sizeof block)) {
    if (count < 0 && errno == EINTR)
      continue;
    if (count < 0)
      fail("read", path);
    checkSize(bytes.size() + count);
    bytes.append(block, count);
  }
  return bytes;
}

bool writeAll(int descriptor, std::string_view bytes) {
  while (!bytes.empty()) {
    ssize_t count = ::write(descriptor, bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR)
      return false;
    if (count > 0)
      bytes.remove_prefix(count);
  }
  return true;
}

std::string folderOf(const std::string &path) {
  size_t slash = path.rfind('/');
  return slash == std::string::npos ? "./" : path.substr(0, slash + 1);
}

} // namespace

std::string readFile(const std::string &path, uint64_t limit) {
  return readToEnd(Descriptor(path, O_RDONLY, "read").number, path, limit);
}

std::string_view withoutBom(std::string_view text) {
  return text.starts_with("\xEF\xBB\xBF") ? text.substr(3) : text;
}

MappedFile::MappedFile(const std::string &path) {
  Descriptor file(path, O_RDONLY, "read");
  struct stat status{};
  if (fstat(file.number, &status) == 0 && S_ISREG(status.st_mode) && status.st_size > 0) {
    void *address = mmap(nullptr, status.st_size, PROT_READ, MAP_SHARED, file.number, 0);
    mapped = address != MAP_FAILED;
    if (mapped) {
      view = {static_cast<const char *>(address), static_cast<size_t>(status.st_size)};
      return;
    }
  }
  copy = readToEnd(file.number, path, uint64_t{1} << 31);
  view = copy;
}

MappedFile::~MappedFile() {
  if (mapped)
    munmap(const_cast<char *>(view.data()), view.size());
}

void MappedFile::release() const {
  if (mapped)
    madvise(const_cast<char *>(view.data()), view.size(), MADV_DONTNEED);
}

OutputFile::OutputFile(std::string name) : path(std::move(name)), destination(path) {
  if (path.empty())
    throw Error("the name of the output file is empty");
  refuseToOverwriteInput(path);
  struct stat status{};
  bool exists = stat(path.c_str(), &status) == 0;
  if (exists && !S_ISREG(status.st_mode)) {
    descriptor = open(path.c_str(), O_WRONLY | O_CLOEXEC);
  } else {
    // A symbolic link stays one: the file that it leads to is replaced.
    char resolved[PATH_MAX];
    if (exists && realpath(path.c_str(), resolved))
      destination = resolved;
    if (exists && access(path.c_str(), W_OK) != 0)
      fail("write", path);
    static std::atomic<unsigned> serial;
    do {
      temporary = folderOf(destination) + ".ncc-" + std::to_string(getpid()) + "-" +
                  std::to_string(serial++) + ".tmp";
      descriptor = open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    } while (descriptor < 0 && errno == EEXIST);
    if (descriptor >= 0 && exists)
      fchmod(descriptor, status.st_mode & 0777);
  }
  if (descriptor < 0)
    fail("write", path);
}

OutputFile::~OutputFile() {
  if (descriptor >= 0)
    close(descriptor);
  if (!temporary.empty())
    unlink(temporary.c_str());
}

void OutputFile::write(std::string_view bytes) {
  if (!writeAll(descriptor, bytes))
    fail("write", path);
}

void OutputFile::commit(Sync sync) {
  if (sync == Sync::Yes && !temporary.empty() && fsync(descriptor) != 0)
    fail("write", path);
  int closed = close(descriptor);
  descriptor = -1;
  if (closed != 0)
    fail("write", path);
  if (temporary.empty())
    return;
  if (rename(temporary.c_str(), destination.c_str()) != 0)
    fail("write", path);
  temporary.clear();
  if (sync == Sync::Yes)
    syncFolder(folderOf(destination));
}

void writeFile(const std::string &path, std::string_view bytes, Sync sync) {
  OutputFile file(path);
  file.write(bytes);
  file.commit(sync);
}

void appendToFile(const std::string &path, std::string_view bytes, Sync sync) {
  Descriptor file(path, O_WRONLY | O_CREAT | O_APPEND, "write");
  off_t size = lseek(file.number, 0, SEEK_END);
  if (writeAll(file.number, bytes) && (sync == Sync::No || fsync(file.number) == 0))
    return;
  int code = errno;
  [[maybe_unused]] int restored = ftruncate(file.number, size);
  fail("write", path, code);
}

void syncFolder(const std::string &path) {
  Descriptor folder(path, O_RDONLY | O_DIRECTORY, "sync");
  // Some file systems cannot sync a folder.
  if (fsync(folder.number) != 0 && errno != EINVAL)
    fail("sync", path);
}

uint64_t checksum(std::string_view bytes, uint64_t seed) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

} // namespace nc
