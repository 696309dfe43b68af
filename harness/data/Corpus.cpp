#include "harness/data/Corpus.h"

#include "harness/data/Encoder.h"
#include "harness/data/hf/Pipeline.h"
#include "runtime/support/Error.h"
#include "runtime/support/Files.h"

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <utility>

namespace nc {
namespace {

constexpr std::string_view Magic{"\x89NCT\r\n\x1A\n", 8};
constexpr uint32_t NewestVersion = 2;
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

/// Only what needs version 2 has it, so that older programs read the rest.
uint32_t versionFor(const Tokenizer &tokenizer) { return tokenizer.huggingFace() ? 2 : 1; }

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

/// A token file holds chats as its own template has written them.
bool writesChatsAlike(const Tokenizer &one, const Tokenizer &other) {
  const hf::Pipeline *first = one.huggingFace(), *second = other.huggingFace();
  return !first || !first->hasChatTemplate() || !second->hasChatTemplate() ||
         first->chatTemplate() == second->chatTemplate();
}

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
  if (header.version < 1 || header.version > NewestVersion)
    throw Error(path + ": the token file has version " + std::to_string(header.version) +
                ", but this program reads 1 and " + std::to_string(NewestVersion));
  uint64_t end = size - sizeof opened.summary;
  load(end, opened.summary);
  require(header.tokenizerBytes <= std::min(end - opened.offset, MaxTokenizerBytes));
  opened.tokenizer = Tokenizer::parse(file.read(opened.offset, header.tokenizerBytes), path);
  opened.offset += header.tokenizerBytes;
  uint64_t bytes = end - opened.offset;
  require(header.version == versionFor(opened.tokenizer) &&
          header.width == widthFor(opened.tokenizer) && bytes % header.width == 0 &&
          bytes / header.width == opened.summary.tokens && opened.summary.tokens > 0 &&
          opened.summary.largestId < opened.tokenizer.size());
  return opened;
}

} // namespace

void CorpusSummary::add(const CorpusSummary &part) {
  tokens += part.tokens;
  documents += part.documents;
  uncounted += part.uncounted;
  largestId = std::max(largestId, part.largestId);
  checksum = nc::checksum(bytesOf(part.checksum), checksum);
}

Corpus::Corpus(const TextFiles &files, const Tokenizer &tokenizer, int threads)
    : width(widthFor(tokenizer)), startBit(tokenizer.huggingFace() ? StartsDocument : 0),
      bosId(tokenizer.hasSpecials() ? tokenizer.idOf(Special::Bos) : Uncounted),
      endId(tokenizer.hasSpecials() ? bosId : Uncounted) {
  for (const std::string &path : files.paths) {
    Shard &shard = shards.emplace_back(Shard{.start = size()});
    CorpusSummary stated;
    if (std::optional<TokenFile> opened = openTokenFile(path)) {
      if (opened->tokenizer != tokenizer)
        throw Error(path + " was made with another tokenizer than this run's");
      stated = opened->summary;
      if (stated.uncounted > 0 && !writesChatsAlike(opened->tokenizer, tokenizer))
        throw Error(path + " was made with another chat template than this run's");
      shard.file = std::make_unique<GuardedFile>(path, opened->offset, stated.tokens * width,
                                                 [&](std::string_view stored) { scan(stored); });
      if (total.largestId >= tokenizer.size())
        throw Error(path + ": the token file is damaged: it has the id " +
                    std::to_string(total.largestId) + ", which its tokenizer lacks");
    } else {
      stated = encodeFiles({{path}, files.separator}, tokenizer, threads,
                           [&](std::string_view stored) { shard.memory += stored; });
      scan(shard.memory);
    }
    shard.end = size();
    total.add({.documents = stated.documents, .checksum = stated.checksum});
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
    auto isBos = [bos = bosId, bit = startBit](uint32_t id) {
      return (id & ~Uncounted) == bos || (id & bit) != 0;
    };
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
        largest = std::max(largest, static_cast<int32_t>(id & ~(Uncounted | startBit)));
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
    for (uint32_t &id : part)
      id &= ~startBit;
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
  file.write(bytesOf(Header{versionFor(tokenizer), widthFor(tokenizer), description.size()}));
  file.write(description);
  CorpusSummary summary =
      encodeFiles(files, tokenizer, threads, [&](std::string_view tokens) { file.write(tokens); });
  file.write(bytesOf(summary));
  file.commit(Sync::Yes);
  return summary;
}

std::optional<Tokenizer> tokenizerOfFile(const std::string &path) {
  std::optional<TokenFile> opened = openTokenFile(path);
  return opened ? std::optional(opened->tokenizer) : std::nullopt;
}

} // namespace nc
