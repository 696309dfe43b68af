// Reading files, and writing them so that nobody ever sees half of one. Errors name the file.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace nc {

/// Works on pipes too. Refuses more than `limit` bytes.
std::string readFile(const std::string &path, uint64_t limit = uint64_t{1} << 32);

/// The text without a leading UTF-8 byte order mark.
std::string_view withoutBom(std::string_view text);

/// A file's bytes, read on demand and shared with the page cache. A pipe is read whole.
class MappedFile {
public:
  explicit MappedFile(const std::string &path);
  ~MappedFile();
  MappedFile(const MappedFile &) = delete;
  MappedFile &operator=(const MappedFile &) = delete;

  std::string_view bytes() const { return view; }
  /// Takes the pages read so far out of this process's resident set. The bytes stay readable.
  void release() const;

private:
  std::string_view view;
  std::string copy;
  bool mapped = false;
};

/// Whether written data must also outlast a power cut.
enum class Sync : uint8_t { No, Yes };

/// Writes beside `path`, and replaces it on commit. Without a commit, nothing changes. A device or
/// a pipe is written directly.
class OutputFile {
public:
  explicit OutputFile(std::string path);
  ~OutputFile();
  OutputFile(const OutputFile &) = delete;
  OutputFile &operator=(const OutputFile &) = delete;

  void write(std::string_view bytes);
  void commit(Sync sync = Sync::No);

private:
  std::string path;
  std::string destination;
  std::string temporary;
  int descriptor = -1;
};

/// Replaces the file atomically.
void writeFile(const std::string &path, std::string_view bytes, Sync sync = Sync::No);

/// Adds to the end of a file. A write that fails leaves the file as it was.
void appendToFile(const std::string &path, std::string_view bytes, Sync sync = Sync::No);

/// Makes the folder's list of names outlast a power cut.
void syncFolder(const std::string &path);

/// A 64-bit checksum (XXH3). It detects damage, not forgery.
uint64_t checksum(std::string_view bytes, uint64_t seed = 0);

} // namespace nc
