#include "harness/Corpus.h"

#include "runtime/Error.h"
#include "runtime/cpu/ThreadPool.h"

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <utility>

namespace nc {
namespace {

constexpr std::string_view Magic{"\x89NCT\r\n\x1A\n", 8};
constexpr uint32_t FormatVersion = 1;
/// How much text is held and tokenized at a time.
constexpr size_t RoundBytes = 4 << 20;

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
        passage.text.insert(0, "\n\n");
      waitingBytes += passage.text.size() + sizeof(Job);
      jobs.push_back({std::move(passage)});
      if (waitingBytes >= RoundBytes)
        finishRound();
    });
    finishRound();
  }

  CorpusSummary summary;

private:
  struct Job {
    Passage passage;
    std::string tokens;
    CorpusSummary summary;
    std::exception_ptr failure;
  };

  /// Of a chat, only what the assistant says and its end are counted.
  std::vector<uint32_t> idsOf(const Passage &passage) const {
    std::vector<uint32_t> ids = tokenizer.encode(passage.text);
    uint32_t bosMark = 0;
    if (passage.speaker == Passage::Speaker::User) {
      ids.insert(ids.begin(), tokenizer.idOf(Special::UserStart));
      ids.push_back(tokenizer.idOf(Special::UserEnd));
      for (uint32_t &id : ids)
        id |= Uncounted;
      bosMark = Uncounted;
    } else if (passage.speaker == Passage::Speaker::Assistant) {
      ids.insert(ids.begin(), tokenizer.idOf(Special::AssistantStart) | Uncounted);
      ids.push_back(tokenizer.idOf(Special::AssistantEnd));
    }
    if (passage.startsDocument && tokenizer.hasSpecials())
      ids.insert(ids.begin(), tokenizer.idOf(Special::Bos) | bosMark);
    return ids;
  }

  void encode(Job &job) const {
    std::vector<uint32_t> ids = idsOf(job.passage);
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
};

struct TokenFile {
  std::unique_ptr<MappedFile> file;
  Tokenizer tokenizer;
  std::string_view tokens;
  CorpusSummary summary;
};

std::optional<TokenFile> openTokenFile(const std::string &path) {
  // A pipe can be read only once, so it is left to the reader of text.
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(path, ignored))
    return std::nullopt;
  TokenFile opened{std::make_unique<MappedFile>(path)};
  std::string_view rest = opened.file->bytes();
  if (!rest.starts_with(Magic))
    return std::nullopt;
  auto require = [&](bool holds) {
    if (!holds)
      throw Error(path + ": the token file is cut off or damaged");
  };
  Header header{};
  require(rest.size() >= Magic.size() + sizeof header + sizeof opened.summary);
  std::memcpy(&header, rest.data() + Magic.size(), sizeof header);
  if (header.version != FormatVersion)
    throw Error(path + ": the token file has version " + std::to_string(header.version) +
                ", but this program reads " + std::to_string(FormatVersion));
  rest.remove_prefix(Magic.size() + sizeof header);
  rest.remove_suffix(sizeof opened.summary);
  std::memcpy(&opened.summary, rest.data() + rest.size(), sizeof opened.summary);
  require(header.tokenizerBytes <= rest.size());
  opened.tokenizer = Tokenizer::parse(rest.substr(0, header.tokenizerBytes), path);
  opened.tokens = rest.substr(header.tokenizerBytes);
  require(header.width == widthFor(opened.tokenizer) && opened.tokens.size() % header.width == 0 &&
          opened.tokens.size() / header.width == opened.summary.tokens &&
          opened.summary.tokens > 0 && opened.summary.largestId < opened.tokenizer.size());
  return opened;
}

} // namespace

Corpus::Corpus(const TextFiles &files, const Tokenizer &tokenizer, int threads) {
  for (const std::string &path : files.paths) {
    Shard &shard = shards.emplace_back(Shard{.width = widthFor(tokenizer), .start = total.tokens});
    if (std::optional<TokenFile> opened = openTokenFile(path)) {
      if (opened->tokenizer != tokenizer)
        throw Error(path + " was made with another tokenizer than this run's");
      shard.file = std::move(opened->file);
      shard.tokens = opened->tokens;
      accumulate(total, opened->summary);
      continue;
    }
    Encoder encoder(tokenizer, threads, [&](std::string_view tokens) {
      shard.memory.insert(shard.memory.end(), tokens.begin(), tokens.end());
    });
    encoder.addFile(path, files.separator);
    shard.tokens = {shard.memory.data(), shard.memory.size()};
    accumulate(total, encoder.summary);
  }
}

void Corpus::read(uint64_t start, std::span<uint32_t> ids) const {
  if (start + ids.size() > size())
    throw Error("a read passes the end of the data");
  for (auto shard = std::ranges::upper_bound(shards, start, {}, &Shard::start) - 1; !ids.empty();
       ++shard) {
    std::string_view tokens = shard->tokens.substr((start - shard->start) * shard->width);
    std::span<uint32_t> part = ids.first(std::min(ids.size(), tokens.size() / shard->width));
    if (shard->width == 1)
      unpack<uint8_t>(tokens.data(), part);
    else if (shard->width == 2)
      unpack<uint16_t>(tokens.data(), part);
    else
      unpack<uint32_t>(tokens.data(), part);
    start += part.size();
    ids = ids.subspan(part.size());
  }
}

void Corpus::release() const {
  // Mapping the pages again costs more than a small corpus is worth.
  if (size() < 4 << 20)
    return;
  for (const Shard &shard : shards)
    if (shard.file)
      shard.file->release();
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
