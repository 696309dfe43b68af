// libFuzzer targets for the readers of users' files. NC_READER names one. A reader may throw
// nc::Error, and anything else that it does is a fault.
#include "harness/data/Corpus.h"
#include "runtime/format/ArtifactFile.h"
#include "runtime/format/Safetensors.h"

#include <cstring>
#include <sys/mman.h>
#include <unistd.h>

namespace nc::fuzz {

void require(bool holds) {
  if (!holds)
    std::abort();
}

/// The size and the checksum are mended first, or no change would get past them.
void artifact(std::string_view bytes) {
  constexpr size_t HeaderBytes = 32;
  std::string file(bytes);
  if (file.size() >= HeaderBytes) {
    uint64_t fields[] = {file.size() - HeaderBytes, checksum(bytes.substr(HeaderBytes))};
    std::memcpy(&file[HeaderBytes - sizeof fields], fields, sizeof fields);
  }
  Artifact read = parseArtifact(file, "fuzz");
  for (const Entry &entry : read.entries)
    workOf(read, entry.body);
  std::string written = serializeArtifact(read);
  require(serializeArtifact(parseArtifact(written, "fuzz")) == written);
}

void safetensors(std::string_view bytes) {
  for (const auto &[name, tensor] : parseSafetensors(bytes, "fuzz")) {
    bool isFloat = tensor.dtype.find('F') != std::string::npos;
    tensor.convertTo(isFloat ? ElementType::F32 : ElementType::I32);
  }
}

void tokenizer(std::string_view bytes) {
  Tokenizer read = Tokenizer::parse(bytes, "fuzz");
  require(Tokenizer::parse(read.serialize(), "fuzz") == read);
  std::string decoded;
  for (uint32_t id : read.encode(bytes))
    decoded += read.bytesOf(id);
  require(decoded == bytes || read.kind() == Tokenizer::Kind::Characters || read.huggingFace());
}

/// The path of a file that holds them.
std::string fileWith(std::string_view bytes) {
  static int file = memfd_create("fuzz", 0);
  require(ftruncate(file, 0) == 0 &&
          pwrite(file, bytes.data(), bytes.size(), 0) == std::ssize(bytes));
  return "/proc/self/fd/" + std::to_string(file);
}

void tokens(std::string_view bytes) {
  std::string path = fileWith(bytes);
  std::optional<Tokenizer> own = tokenizerOfFile(path);
  if (!own)
    return;
  Corpus corpus({{path}}, *own, 1);
  std::vector<uint32_t> ids(corpus.size());
  corpus.read(0, ids);
  for (uint32_t id : ids)
    own->spellingOf(id & ~Uncounted);
}

/// As plain text, and as JSON Lines.
void documents(std::string_view bytes) {
  for (const char *name : {"fuzz.txt", "fuzz.jsonl"}) {
    TextInput input(fileWith(bytes));
    parsePassages(input, name, "", [](const Passage &) {});
  }
}

} // namespace nc::fuzz

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const char *data, size_t size) {
  try {
    nc::fuzz::NC_READER({data, size});
  } catch (const nc::Error &) {
  }
  return 0;
}
