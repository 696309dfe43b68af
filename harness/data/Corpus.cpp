#include "harness/data/Corpus.h"

#include "harness/data/Text.h"
#include "runtime/cpu/ThreadPool.h"
#include "runtime/support/Error.h"
#include "runtime/support/Files.h"

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <fmt/core.h>
#include <utility>

namespace nc {
namespace {

constexpr std::string_view Magic{"\x89NCT\r\n\x1A\n", 8};
constexpr uint32_t FormatVersion = 1;
/// How much text is held and tokenized at a time.
constexpr size_t RoundBytes = 4 << 20;
constexpr uint64_t MaxTokenizerBytes = 1 << 30;

/// Follows the magic. Then come the tokenizer, the tokens and the summary.
struct Header {
  uint32_t version;
  uint32_t width;
  uint64_t tokenizerBytes;
};

template <typename T> std::string_view bytesOf(const T &value) {
  return {reinterpret_cast<const char *>(&value), sizeof value};
}

/// The top bit of a token of two or four bytes stands for `Uncounted`.
uint32_t widthFor(const Tokenizer &tokenizer) {
  if (!tokenizer.hasSpecials())
    return 1;
  return tokenizer.size() <= 32768 ? 2 : 4;
}

template <typename Stored> void unpack(const char *from, std::span<uint32_t> ids) {
  for (uint32_t &id : ids) {
    Stored stored;
    std::memcpy(&stored, from, sizeof stored);
    from += sizeof stored;
    id = sizeof stored == 2 ? (stored & 0x7FFFU) | (stored & 0x8000U) << 16 : stored;
  }
}

void unpack(const char *from, uint32_t width, std::span<uint32_t> ids) {
  if (width == 1)
    unpack<uint8_t>(from, ids);
  else if (width == 2)
    unpack<uint16_t>(from, ids);
  else
    unpack<uint32_t>(from, ids);
}

template <typename Stored> std::string pack(std::span<const uint32_t> ids) {
  std::string bytes(ids.size() * sizeof(Stored), '\0');
  for (size_t i = 0; i < ids.size(); ++i) {
    auto stored = static_cast<Stored>(sizeof(Stored) == 2 ? ids[i] | ids[i] >> 16 : ids[i]);
    std::memcpy(&bytes[i * sizeof stored], &stored, sizeof stored);
  }
  return bytes;
}

void accumulate(CorpusSummary &total, const CorpusSummary &part) {
  total.tokens += part.tokens;
  total.documents += part.documents;
  total.uncounted += part.uncounted;
  total.largestId = std::max(total.largestId, part.largestId);
  total.checksum = checksum(bytesOf(part.checksum), total.checksum);
}

/// Turns passages into stored tokens, a round at a time on all threads, and hands them on in order.
class Encoder {
public:
  Encoder(const Tokenizer &tokenizer, int threads, std::function<void(std::string_view)> sink)
      : tokenizer(tokenizer), pool(threads), sink(std::move(sink)) {}

  void addFile(const std::string &path, const std::optional<std::string> &separator) {
    bool first = true;
    readPassages(path, separator, [&](Passage passage) {
      if (passage.speaker != Passage::Speaker::Nobody && !tokenizer.hasSpecials())
        throw Error(path + " holds chats, whose markers byte tokens lack; give a --tokenizer");
      // Without a BOS token, a blank line parts the documents of a file.
      if (!std::exchange(first, false) && passage.startsDocument && !tokenizer.hasSpecials())
        passage.parts[0].text.insert(0, "\n\n");
      waitingBytes += sizeof(Job);
      for (const Part &part : passage.parts)
        waitingBytes += part.text.size() + sizeof part;
      jobs.push_back({std::move(passage)});
      if (waitingBytes >= RoundBytes)
        finishRound();
    });
    finishRound();
    if (uint64_t count = std::exchange(unknown, 0))
      fmt::print(stderr, "warning: {}: U+FFFD stands for {} that the tokenizer lacks\n", path,
                 countOf(count, "character"));
  }

  CorpusSummary summary;

private:
  struct Job {
    Passage passage;
    std::string tokens;
    CorpusSummary summary;
    uint64_t unknown = 0;
    std::exception_ptr failure;
  };

  /// Of a chat, only what the assistant writes and its end are counted.
  std::vector<uint32_t> idsOf(const Passage &passage) const {
    std::vector<uint32_t> ids;
    auto mark = [&](Special token, bool counts) {
      ids.push_back(tokenizer.idOf(token) | (counts ? 0 : Uncounted));
    };
    bool isTurn = passage.speaker != Passage::Speaker::Nobody;
    bool asks = passage.speaker == Passage::Speaker::User;
    if (passage.startsDocument && tokenizer.hasSpecials())
      mark(Special::Bos, !isTurn);
    if (isTurn)
      mark(asks ? Special::UserStart : Special::AssistantStart, false);
    for (const Part &part : passage.parts) {
      bool isOutput = part.kind == Part::Kind::PythonOutput;
      bool counts = passage.counts && !isOutput;
      if (part.kind != Part::Kind::Text)
        mark(isOutput ? Special::OutputStart : Special::PythonStart, counts);
      for (uint32_t id : tokenizer.encode(part.text))
        ids.push_back(id | (counts ? 0 : Uncounted));
      if (part.kind != Part::Kind::Text)
        mark(isOutput ? Special::OutputEnd : Special::PythonEnd, counts);
    }
    if (isTurn)
      mark(asks ? Special::UserEnd : Special::AssistantEnd, passage.counts);
    return ids;
  }

  /// How often the ids have U+FFFD where the passage has something else.
  uint64_t countUnknown(const Passage &passage, std::span<const uint32_t> ids) const {
    uint64_t count = std::ranges::count(ids, tokenizer.encode(ReplacementCharacter)[0],
                                        [](uint32_t id) { return id & ~Uncounted; });
    for (const Part &part : passage.parts)
      for (size_t at = 0; (at = part.text.find(ReplacementCharacter, at)) != std::string::npos;
           ++at)
        --count;
    return count;
  }

  void encode(Job &job) const {
    std::vector<uint32_t> ids = idsOf(job.passage);
    if (tokenizer.kind() == Tokenizer::Kind::Characters)
      job.unknown = countUnknown(job.passage, ids);
    uint32_t width = widthFor(tokenizer);
    if (width == 1)
      job.tokens = pack<uint8_t>(ids);
    else
      job.tokens = width == 2 ? pack<uint16_t>(ids) : pack<uint32_t>(ids);
    uint64_t uncounted = 0;
    uint32_t largest = 0;
    for (uint32_t id : ids) {
      uncounted += id >> 31;
      largest = std::max(largest, id & ~Uncounted);
    }
    job.summary = {ids.size(), job.passage.startsDocument, uncounted, largest,
                   checksum(job.tokens)};
  }

  void finishRound() {
    pool.crew().run(jobs.size(), 0, [this](uint32_t index, int) {
      try {
        encode(jobs[index]);
      } catch (...) {
        jobs[index].failure = std::current_exception();
      }
    });
    std::string tokens;
    for (const Job &job : std::exchange(jobs, {})) {
      if (job.failure)
        std::rethrow_exception(job.failure);
      tokens += job.tokens;
      unknown += job.unknown;
      accumulate(summary, job.summary);
    }
    sink(tokens);
    waitingBytes = 0;
  }

  const Tokenizer &tokenizer;
  ThreadPool pool;
  std::function<void(std::string_view)> sink;
  std::vector<Job> jobs;
  size_t waitingBytes = 0;
  uint64_t unknown = 0;
};

struct TokenFile {
  Tokenizer tokenizer;
  /// Of the first token.
  uint64_t offset = 0;
  CorpusSummary summary;
};

std::optional<TokenFile> openTokenFile(const std::string &path) {
  // A pipe can be read only once, so it is left to the reader of text.
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(path, ignored))
    return std::nullopt;
  InputFile file(path);
  if (file.read(0, Magic.size()) != Magic)
    return std::nullopt;
  auto require = [&](bool holds) {
    if (!holds)
      throw Error(path + ": the token file is cut off or damaged");
  };
  auto load = [&](uint64_t offset, auto &value) {
    std::string bytes = file.read(offset, sizeof value);
    require(bytes.size() == sizeof value);
    std::memcpy(&value, bytes.data(), sizeof value);
  };
  Header header{};
  TokenFile opened{.offset = Magic.size() + sizeof header};
  uint64_t size = file.size();
  require(size >= opened.offset + sizeof opened.summary);
  load(Magic.size(), header);
  if (header.version != FormatVersion)
    throw Error(path + ": the token file has version " + std::to_string(header.version) +
                ", but this program reads " + std::to_string(FormatVersion));
  uint64_t end = size - sizeof opened.summary;
  load(end, opened.summary);
  require(header.tokenizerBytes <= std::min(end - opened.offset, MaxTokenizerBytes));
  opened.tokenizer = Tokenizer::parse(file.read(opened.offset, header.tokenizerBytes), path);
  opened.offset += header.tokenizerBytes;
  uint64_t bytes = end - opened.offset;
  require(header.width == widthFor(opened.tokenizer) && bytes % header.width == 0 &&
          bytes / header.width == opened.summary.tokens && opened.summary.tokens > 0 &&
          opened.summary.largestId < opened.tokenizer.size());
  return opened;
}

} // namespace

Corpus::Corpus(const TextFiles &files, const Tokenizer &tokenizer, int threads)
    : width(widthFor(tokenizer)),
      bosId(tokenizer.hasSpecials() ? tokenizer.idOf(Special::Bos) : tokenizer.size()),
      endId(tokenizer.hasSpecials() ? bosId : Uncounted) {
  for (const std::string &path : files.paths) {
    Shard &shard = shards.emplace_back(Shard{.start = size()});
    CorpusSummary stated;
    if (std::optional<TokenFile> opened = openTokenFile(path)) {
      if (opened->tokenizer != tokenizer)
        throw Error(path + " was made with another tokenizer than this run's");
      stated = opened->summary;
      shard.file = std::make_unique<GuardedFile>(path, opened->offset, stated.tokens * width,
                                                 [&](std::string_view stored) { scan(stored); });
      if (total.largestId >= tokenizer.size())
        throw Error(path + ": the token file is damaged: it has the id " +
                    std::to_string(total.largestId) + ", which its tokenizer lacks");
    } else {
      Encoder encoder(tokenizer, threads, [&](std::string_view stored) { shard.memory += stored; });
      encoder.addFile(path, files.separator);
      stated = encoder.summary;
      scan(shard.memory);
    }
    shard.end = size();
    accumulate(total, {.documents = stated.documents, .checksum = stated.checksum});
  }
}

void Corpus::scan(std::string_view stored) {
  std::vector<uint32_t> ids;
  while (!stored.empty()) {
    std::string_view block = stored.substr(0, GuardedFile::BlockBytes);
    stored.remove_prefix(block.size());
    contentSum = checksum(block, contentSum);
    ids.resize(block.size() / width);
    unpack(block.data(), width, ids);
    auto isBos = [bos = bosId](uint32_t id) { return (id & ~Uncounted) == bos; };
    for (auto from = ids.begin(); from != ids.end();) {
      bool opens = isBos(*from) || size() == shards.back().start;
      if (opens) {
        starts.push_back(size());
        traits.push_back({.hasBos = isBos(*from)});
      }
      auto to = std::find_if(from + 1, ids.end(), isBos);
      uint32_t uncounted = 0;
      int32_t largest = 0;
      for (uint32_t id : std::span(from, to)) {
        uncounted += id >> 31;
        largest = std::max(largest, static_cast<int32_t>(id & ~Uncounted));
      }
      traits.back().isChat |= uncounted > 0;
      traits.back().hasTarget |= to - from - uncounted > (opens && *from < Uncounted);
      total.tokens += to - from;
      total.uncounted += uncounted;
      total.largestId = std::max<uint64_t>(total.largestId, largest);
      from = to;
    }
  }
}

Document Corpus::document(size_t index) const {
  uint64_t end = index + 1 < starts.size() ? starts[index + 1] : size();
  Traits its = traits[index];
  return {starts[index], end - starts[index], its.hasBos, its.isChat, its.hasTarget};
}

uint64_t Corpus::nextBos(uint64_t offset) const {
  for (size_t i = std::ranges::upper_bound(starts, offset) - starts.begin(); i < starts.size(); ++i)
    if (traits[i].hasBos)
      return starts[i];
  return size();
}

void Corpus::read(uint64_t start, std::span<uint32_t> ids) const {
  if (start + ids.size() > size())
    throw Error("a read passes the end of the data");
  for (auto shard = std::ranges::upper_bound(shards, start, {}, &Shard::start) - 1; !ids.empty();
       ++shard) {
    std::span<uint32_t> part = ids.first(std::min(ids.size(), shard->end - start));
    uint64_t offset = (start - shard->start) * width;
    if (shard->file)
      unpack(shard->file->read(offset, part.size() * width).data(), width, part);
    else
      unpack(&shard->memory[offset], width, part);
    start += part.size();
    ids = ids.subspan(part.size());
  }
}

void Corpus::verify() const {
  for (const Shard &shard : shards)
    if (shard.file)
      shard.file->verify();
}

CorpusSummary writeTokenFile(const std::string &path, const TextFiles &files,
                             const Tokenizer &tokenizer, int threads) {
  OutputFile file(path);
  std::string description = tokenizer.serialize();
  description.resize((description.size() + 7) / 8 * 8, ' ');
  file.write(Magic);
  file.write(bytesOf(Header{FormatVersion, widthFor(tokenizer), description.size()}));
  file.write(description);
  Encoder encoder(tokenizer, threads, [&](std::string_view tokens) { file.write(tokens); });
  for (const std::string &source : files.paths)
    encoder.addFile(source, files.separator);
  file.write(bytesOf(encoder.summary));
  file.commit(Sync::Yes);
  return encoder.summary;
}

std::optional<Tokenizer> tokenizerOfFile(const std::string &path) {
  std::optional<TokenFile> opened = openTokenFile(path);
  return opened ? std::optional(opened->tokenizer) : std::nullopt;
}

} // namespace nc
