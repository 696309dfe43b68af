#include "driver/Cache.h"

#include "runtime/format/ArtifactFile.h"
#include "runtime/support/Error.h"
#include "runtime/support/Files.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/BLAKE3.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/Path.h"

#include <link.h>
#include <sys/stat.h>
#include <unistd.h>

namespace fs = std::filesystem;
using llvm::StringRef;

namespace nc {
namespace {

constexpr uint64_t DefaultMegabytes = 1024;
constexpr size_t KeyBytes = 16;
/// Eviction touches no file that lacks it, so the folder may hold other things.
constexpr llvm::StringLiteral EntryPrefix = "ncc-cache-";
constexpr const char *WarningsSuffix = ".warnings";

std::string fileStamp(const char *path) {
  struct stat status = {};
  stat(path, &status);
  return llvm::formatv("{0} {1}.{2};", status.st_size, status.st_mtim.tv_sec,
                       status.st_mtim.tv_nsec);
}

/// The size and time of this program and of the LLVM and MLIR that it has loaded.
std::string buildStamp() {
  std::string stamp = fileStamp("/proc/self/exe");
  dl_iterate_phdr(
      [](dl_phdr_info *library, size_t, void *text) {
        StringRef name = library->dlpi_name;
        if (name.contains("libLLVM") || name.contains("libMLIR"))
          *static_cast<std::string *>(text) += fileStamp(library->dlpi_name);
        return 0;
      },
      &stamp);
  return stamp;
}

StringRef environment(const char *name) {
  const char *value = std::getenv(name);
  return value ? value : "";
}

} // namespace

bool Cache::isEntry(StringRef path) {
  // This also finds the temporary file of a writer that was killed.
  return llvm::sys::path::filename(path).ltrim('.').starts_with(EntryPrefix);
}

std::optional<Cache> Cache::fromEnvironment() {
  uint32_t megabytes = 0;
  if (environment("NCC_CACHE_MB").getAsInteger(10, megabytes))
    megabytes = DefaultMegabytes;
  for (auto [variable, below] : {std::pair{"NCC_CACHE_DIR", ""}, std::pair{"XDG_CACHE_HOME", "ncc"},
                                 std::pair{"HOME", ".cache/ncc"}})
    if (StringRef root = environment(variable); !root.empty())
      return Cache(fs::path(root.str()) / below, uint64_t{megabytes} << 20);
  return std::nullopt;
}

std::string Cache::key(llvm::ArrayRef<StringRef> parts) {
  llvm::BLAKE3 hash;
  hash.update(buildStamp());
  for (StringRef part : parts) {
    hash.update(std::to_string(part.size()) + ":");
    hash.update(part);
  }
  return (EntryPrefix + llvm::toHex(hash.final<KeyBytes>(), /*LowerCase=*/true) + ".ncx").str();
}

std::optional<Artifact> Cache::find(const std::string &key) const {
  fs::path path = folder / key;
  // An entry is code that we will run, so another user's is not trusted.
  struct stat status = {};
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode) || status.st_uid != geteuid())
    return std::nullopt;
  try {
    Artifact artifact = readArtifact(path);
    std::error_code ignored;
    fs::last_write_time(path, fs::file_time_type::clock::now(), ignored);
    return artifact;
  } catch (const Error &) {
    return std::nullopt;
  }
}

std::string Cache::warningsOf(const std::string &key) const {
  fs::path path = folder / (key + WarningsSuffix);
  // Touched after its entry, it is not evicted before it.
  std::error_code missing;
  fs::last_write_time(path, fs::file_time_type::clock::now(), missing);
  try {
    return missing ? "" : std::string(MappedFile(path).bytes());
  } catch (const Error &) {
    return "";
  }
}

void Cache::store(llvm::ArrayRef<std::string> keys, const Artifact &artifact,
                  const std::string &warnings) const {
  std::error_code ignored;
  fs::create_directories(folder, ignored);
  try {
    std::string bytes = serializeArtifact(artifact);
    if (bytes.size() <= maxBytes)
      for (const std::string &key : keys) {
        writeFile(folder / key, bytes);
        if (!warnings.empty())
          writeFile(folder / (key + WarningsSuffix), warnings);
      }
  } catch (const Error &) { // NOLINT(bugprone-empty-catch): the compile has succeeded all the same.
  }
  evict();
}

void Cache::evict() const {
  struct File {
    fs::file_time_type used;
    uint64_t bytes;
    fs::path path;
  };
  std::vector<File> files;
  std::error_code error;
  for (fs::directory_iterator at(folder, error), end; !error && at != end; at.increment(error)) {
    if (!isEntry(at->path().native()))
      continue;
    std::error_code gone;
    uint64_t bytes = at->file_size(gone);
    if (!gone)
      files.push_back({at->last_write_time(gone), bytes, at->path()});
  }
  llvm::sort(files, [](const File &a, const File &b) { return a.used > b.used; });
  uint64_t total = 0;
  for (const File &file : files) {
    total += file.bytes;
    if (total > maxBytes)
      fs::remove(file.path, error);
  }
}

} // namespace nc
