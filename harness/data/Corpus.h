// The tokens of some files, as one sequence. docs/data.md gives the layout of a token file.
#pragma once

#include "harness/data/Documents.h"
#include "harness/data/GuardedFile.h"
#include "harness/data/Tokenizer.h"

#include <span>

namespace nc {

/// As the end of a token file stores it.
struct CorpusSummary {
  uint64_t tokens = 0;
  uint64_t documents = 0;
  uint64_t uncounted = 0;
  uint64_t largestId = 0;
  uint64_t checksum = 0;

  void add(const CorpusSummary &part);
};

/// The tokens from a BOS, or from the start of a file, up to the next. With a Hugging Face
/// tokenizer, a bit of the first token stands in for the BOS.
struct Document {
  uint64_t start;
  uint64_t length;
  bool hasBos;
  /// Whether any of its tokens does not count.
  bool isChat;
  /// Whether any but its first counts.
  bool hasTarget;

  uint64_t end() const { return start + length; }
};

class Corpus {
public:
  /// Token files are read through once, and then stay on disk. Text is tokenized into memory.
  Corpus(const TextFiles &files, const Tokenizer &tokenizer, int threads);

  /// Its `documents` and `checksum` are as token files state them, and the rest is counted.
  const CorpusSummary &summary() const { return total; }
  uint64_t size() const { return total.tokens; }
  bool hasChats() const { return total.uncounted > 0; }
  /// A checksum of the tokens themselves.
  uint64_t contents() const { return contentSum; }
  /// The target of a text's last token: nanochat's BOS, or else one that does not count.
  uint32_t endOfText() const { return endId; }

  size_t documentCount() const { return starts.size(); }
  Document document(size_t index) const;
  /// The offset of the first BOS past `offset`, or else `size()`.
  uint64_t nextBos(uint64_t offset) const;

  /// The ids from `start` on, each perhaps with `Uncounted`. Throws if they have changed.
  void read(uint64_t start, std::span<uint32_t> ids) const;
  /// Throws if any token file has changed.
  void verify() const;

private:
  struct Shard {
    std::unique_ptr<GuardedFile> file;
    std::string memory;
    uint64_t start = 0;
    uint64_t end = 0;
  };
  struct Traits {
    bool hasBos : 1;
    bool isChat : 1;
    bool hasTarget : 1;
  };
  /// Counts and indexes more tokens of the last shard.
  void scan(std::string_view stored);

  uint32_t width;
  /// The bit that marks a document's first token, or 0 where a BOS does.
  uint32_t startBit;
  /// Where there is none, an id that no token has.
  uint32_t bosId;
  uint32_t endId;
  std::vector<Shard> shards;
  CorpusSummary total;
  uint64_t contentSum = 0;
  /// Of each document.
  std::vector<uint64_t> starts;
  std::vector<Traits> traits;
};

/// Tokenizes text into a token file, in memory that does not grow with it.
CorpusSummary writeTokenFile(const std::string &path, const TextFiles &files,
                             const Tokenizer &tokenizer, int threads);

/// The tokenizer that a token file was made with. Nothing for any other file.
std::optional<Tokenizer> tokenizerOfFile(const std::string &path);

} // namespace nc
