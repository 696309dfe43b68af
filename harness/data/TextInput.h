// The text of a file or a pipe, compressed or not, in memory that does not grow with it.
#pragma once

#include <memory>
#include <string>
#include <string_view>

struct archive;
struct gzFile_s;

namespace nc {

/// Drops a byte order mark, and converts UTF-16 that has one. Throws at what is not text.
class TextInput {
public:
  explicit TextInput(std::string path);
  TextInput(const TextInput &) = delete;
  TextInput &operator=(const TextInput &) = delete;

  /// All that has been read and not skipped: at least `size` bytes, unless the text ends sooner.
  /// It is valid until the next call. Throws past 1 GiB.
  std::string_view peek(size_t size);
  void skip(size_t size) { position += size; }

  const std::string path;

private:
  /// The next block of decompressed bytes, which is short only at the end.
  std::string readBlock();
  [[noreturn]] void fail() const;

  std::unique_ptr<gzFile_s, int (*)(gzFile_s *)> file;
  std::string packed;
  std::unique_ptr<archive, int (*)(archive *)> reader;
  std::string buffer;
  size_t position = 0;
  bool ended = false;
};

} // namespace nc
