// The tokens of some files, as one sequence. docs/data.md gives the layout of a token file.
#pragma once

#include "harness/Documents.h"
#include "harness/Tokenizer.h"
#include "runtime/Files.h"

#include <span>

namespace nc {

/// Set on a token that the model reads, but is not taught to predict.
constexpr uint32_t Uncounted = uint32_t{1} << 31;

/// As the end of a token file stores it.
struct CorpusSummary {
  uint64_t tokens = 0;
  uint64_t documents = 0;
  uint64_t uncounted = 0;
  uint64_t largestId = 0;
  uint64_t checksum = 0;
};

class Corpus {
public:
  /// Token files are mapped. Text is tokenized into memory.
  Corpus(const TextFiles &files, const Tokenizer &tokenizer, int threads);

  const CorpusSummary &summary() const { return total; }
  uint64_t size() const { return total.tokens; }
  /// The ids from `start` on, each perhaps with `Uncounted`.
  void read(uint64_t start, std::span<uint32_t> ids) const;
  /// Hands the pages read so far back to the system's cache, so that they do not pile up.
  void release() const;

private:
  struct Shard {
    std::unique_ptr<MappedFile> file;
    std::vector<char> memory;
    std::string_view tokens;
    uint32_t width = 1;
    uint64_t start = 0;
  };
  std::vector<Shard> shards;
  CorpusSummary total;
};

/// Tokenizes text into a token file, in memory that does not grow with it.
CorpusSummary writeTokenFile(const std::string &path, const TextFiles &files,
                             const Tokenizer &tokenizer, int threads);

/// The tokenizer that a token file was made with. Nothing for any other file.
std::optional<Tokenizer> tokenizerOfFile(const std::string &path);

} // namespace nc
