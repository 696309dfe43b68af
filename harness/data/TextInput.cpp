#include "harness/data/TextInput.h"

#include "runtime/support/Error.h"
#include "runtime/support/TextFile.h"

#include <algorithm>
#include <archive.h>
#include <cstring>
#include <utility>
#include <zlib.h>

namespace nc {
namespace {

constexpr size_t BlockBytes = 1 << 16;
constexpr size_t MaxHeldBytes = 1 << 30;

void refuseOtherFormats(std::string_view bytes, const std::string &path) {
  using namespace std::string_view_literals;
  constexpr std::pair<std::string_view, const char *> Formats[] = {
      {"PAR1\x15", "a Parquet file"}, {"\x89HDF", "an HDF5 file"}, {"PK\x03\x04", "a zip archive"},
      {"\x93NUMPY", "a NumPy array"}, {"%PDF-", "a PDF file"},     {"\x89NCX", "a compiled model"},
      {"\x89NCT", "a token file"}};
  for (auto [magic, name] : Formats)
    if (bytes.starts_with(magic))
      throw Error(path + " is " + name + ", not text or JSON Lines");
  if (bytes.size() >= 512 && bytes.substr(256).starts_with("\0ustar"sv))
    throw Error(path + " is a tar archive, not text or JSON Lines; unpack it");
}

/// A tenth of random bytes are such, and a twentieth or more of the bytes of 16-bit ids.
bool isBinary(unsigned char byte) {
  bool endOfFileOrEscape = byte == 0x1A || byte == 0x1B;
  return byte < '\b' || (byte > '\r' && byte < ' ' && !endOfFileOrEscape);
}

void refuseBinary(std::string_view block, size_t size, const std::string &path) {
  if (static_cast<size_t>(std::ranges::count_if(block, isBinary)) * 50 > size)
    throw Error(path + " is not text: it is full of control bytes, as raw token ids are, or UTF-16 "
                       "without a byte order mark; give UTF-8 text, JSON Lines or a token file");
}

} // namespace

TextInput::TextInput(std::string name)
    : path(std::move(name)), file(gzopen(path.c_str(), "rbe"), gzclose), packed(BlockBytes, '\0'),
      reader(nullptr, archive_read_free) {
  if (!file)
    throw Error("cannot read " + path + ": " + std::strerror(errno));
  reader.reset(archive_read_new());
  archive_read_support_filter_zstd(reader.get());
  archive_read_support_filter_xz(reader.get());
  archive_read_support_filter_bzip2(reader.get());
  archive_read_support_format_raw(reader.get());
  archive_read_support_format_empty(reader.get());
  // libarchive ignores gzip's CRC, and would take a damaged file. So the bytes come through zlib,
  // which checks it, and passes every other file on as it is.
  auto read = [](archive *from, void *context, const void **bytes) -> la_ssize_t {
    auto &self = *static_cast<TextInput *>(context);
    *bytes = self.packed.data();
    int count = gzread(self.file.get(), self.packed.data(), BlockBytes);
    int status = Z_OK;
    gzerror(self.file.get(), &status);
    if (status == Z_OK)
      return count;
    archive_set_error(from, EIO, "%s",
                      status == Z_ERRNO ? std::strerror(errno) : "it is cut off or damaged");
    return -1;
  };
  archive_entry *entry = nullptr;
  int status = archive_read_open(reader.get(), this, nullptr, read, nullptr);
  if (status == ARCHIVE_OK)
    status = archive_read_next_header(reader.get(), &entry);
  ended = status == ARCHIVE_EOF;
  if (ended)
    return;
  if (status != ARCHIVE_OK)
    fail();

  std::string start = readBlock();
  refuseOtherFormats(start, path);
  // UTF-16 is converted whole.
  while (isUtf16(start) && !ended) {
    start += readBlock();
    if (start.size() > 2 * MaxHeldBytes)
      throw Error(path + " is over 2 GiB of UTF-16; save it as UTF-8");
  }
  std::string converted;
  buffer = asUtf8(start, path, converted);
  refuseBinary(buffer, buffer.size(), path);
}

void TextInput::fail() const {
  const char *cause = archive_error_string(reader.get());
  throw Error("cannot read " + path + ": " + (cause ? cause : "it is cut off or damaged"));
}

std::string TextInput::readBlock() {
  std::string block(BlockBytes, '\0');
  la_ssize_t count = archive_read_data(reader.get(), block.data(), block.size());
  if (count < 0)
    fail();
  block.resize(count);
  ended = count == 0;
  return block;
}

std::string_view TextInput::peek(size_t size) {
  while (buffer.size() - position < size && !ended) {
    buffer.erase(0, std::exchange(position, 0));
    if (buffer.size() > MaxHeldBytes)
      throw Error(path + " has a line or a record of over 1 GiB");
    std::string block = readBlock();
    refuseBinary(block, BlockBytes, path);
    buffer += block;
  }
  return std::string_view(buffer).substr(position);
}

} // namespace nc
