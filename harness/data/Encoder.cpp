#include "harness/data/Encoder.h"

#include "harness/data/Text.h"
#include "harness/data/hf/Chats.h"
#include "runtime/cpu/ThreadPool.h"
#include "runtime/support/Files.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <fmt/core.h>
#include <utility>

namespace nc {
namespace {

/// How much text is held and tokenized at a time.
constexpr size_t RoundBytes = 4 << 20;
constexpr size_t MaxUncutBytes = 1 << 28;

template <typename Stored> std::string pack(std::span<const uint32_t> ids) {
  std::string bytes(ids.size() * sizeof(Stored), '\0');
  for (size_t i = 0; i < ids.size(); ++i) {
    auto stored = static_cast<Stored>(sizeof(Stored) == 2 ? ids[i] | ids[i] >> 16 : ids[i]);
    std::memcpy(&bytes[i * sizeof stored], &stored, sizeof stored);
  }
  return bytes;
}

std::vector<ChatMessage> messagesOf(const std::vector<Passage> &turns) {
  using Role = ChatMessage::Role;
  std::vector<ChatMessage> messages;
  for (const Passage &turn : turns) {
    for (const std::string &text : turn.system)
      messages.push_back({Role::System, text});
    if (turn.parts.size() > 1)
      throw ChatRefused(R"(a chat template has no place for "python" and "python_output" parts)");
    messages.push_back({turn.speaker == Passage::Speaker::User ? Role::User : Role::Assistant,
                        turn.parts[0].text, turn.counts});
  }
  return messages;
}

/// Works a round at a time, on all threads.
class Encoder {
public:
  Encoder(const Tokenizer &tokenizer, int threads, std::function<void(std::string_view)> sink)
      : tokenizer(tokenizer), pipeline(tokenizer.huggingFace()), pool(threads),
        sink(std::move(sink)) {}

  void addFile(const std::string &file, const std::optional<std::string> &separator) {
    path = file;
    chats = 0;
    uint64_t before = summary.tokens;
    bool first = true;
    readPassages(path, separator, [&](Passage passage) {
      if (pipeline)
        return gather(std::move(passage));
      if (passage.speaker != Passage::Speaker::Nobody && !tokenizer.hasSpecials())
        throw Error(path + " holds chats, whose markers byte tokens lack; give a --tokenizer");
      // Without a BOS token, a blank line parts the documents of a file.
      if (!std::exchange(first, false) && passage.startsDocument && !tokenizer.hasSpecials())
        passage.parts[0].text.insert(0, "\n\n");
      passage.foldSystem();
      gathered.push_back(std::move(passage));
      addJob(false);
    });
    addJob(true);
    finishRound();
    if (summary.tokens == before)
      throw Error(path + " gives no token: the tokenizer lacks all of its characters");
    if (uint64_t count = std::exchange(unknown, 0))
      fmt::print(stderr, "warning: {}: U+FFFD stands for {} that the tokenizer lacks\n", path,
                 countOf(count, "character"));
  }

  CorpusSummary summary;

private:
  struct Job {
    /// One, or for a chat template all the turns of a chat.
    std::vector<Passage> passages;
    bool endsDocument = false;
    /// Counts from 1 in each file. 0 for text.
    uint64_t chat = 0;
    std::string tokens;
    CorpusSummary summary;
    uint64_t unknown = 0;
    std::exception_ptr failure;
  };

  /// Passages are cut where nanochat's pattern allows. They are joined again where this tokenizer
  /// does not.
  void gather(Passage passage) {
    if (passage.startsDocument) {
      addJob(true);
    } else if (passage.speaker == Passage::Speaker::Nobody) {
      std::string &text = gathered[0].parts[0].text;
      if (!pipeline->canCut(text, passage.parts[0].text)) {
        text += passage.parts[0].text;
        return checkSize(text);
      }
      addJob(false);
    }
    checkSize(passage.parts[0].text);
    gathered.push_back(std::move(passage));
  }

  void checkSize(const std::string &text) const {
    if (text.size() > MaxUncutBytes)
      throw Error(path + " has over 256 MiB of text that this tokenizer must take in one piece");
  }

  void addJob(bool endsDocument) {
    if (gathered.empty())
      return;
    for (const Passage &passage : gathered)
      for (const Part &part : passage.parts)
        waitingBytes += part.text.size() + sizeof part + sizeof passage + sizeof(Job);
    bool isChat = pipeline && gathered[0].speaker != Passage::Speaker::Nobody;
    jobs.push_back({std::exchange(gathered, {}), endsDocument, isChat ? ++chats : 0});
    if (waitingBytes >= RoundBytes)
      finishRound();
  }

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

  /// For a Hugging Face tokenizer.
  std::vector<uint32_t> idsOf(const Job &job) const {
    if (job.chat > 0) {
      try {
        return hf::idsToTrainOn(*pipeline, messagesOf(job.passages));
      } catch (const ChatRefused &error) {
        throw Error(fmt::format("{}: chat {}: {}", path, job.chat, error.what()));
      }
    }
    const Passage &passage = job.passages[0];
    std::vector<uint32_t> ids;
    auto append = [&](const std::vector<uint32_t> &more) {
      ids.insert(ids.end(), more.begin(), more.end());
    };
    if (passage.startsDocument)
      append(tokenizer.prefix());
    append(pipeline->encode(passage.parts[0].text, {.continues = !passage.startsDocument}));
    if (job.endsDocument) {
      append(tokenizer.suffix());
      append(tokenizer.endOfDocument());
    }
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
    const Passage &first = job.passages[0];
    std::vector<uint32_t> ids = pipeline ? idsOf(job) : idsOf(first);
    if (tokenizer.kind() == Tokenizer::Kind::Characters)
      job.unknown = countUnknown(first, ids);
    uint64_t uncounted = 0;
    uint32_t largest = 0;
    for (uint32_t id : ids) {
      uncounted += id >> 31;
      largest = std::max(largest, id & ~Uncounted);
    }
    if (pipeline && first.startsDocument && !ids.empty())
      ids[0] |= StartsDocument;
    uint32_t width = widthFor(tokenizer);
    if (width == 1)
      job.tokens = pack<uint8_t>(ids);
    else
      job.tokens = width == 2 ? pack<uint16_t>(ids) : pack<uint32_t>(ids);
    job.summary = {ids.size(), first.startsDocument, uncounted, largest, checksum(job.tokens)};
  }

  void finishRound() {
    std::atomic<size_t> firstFailed = SIZE_MAX;
    pool.crew().run(jobs.size(), 0, [&](uint32_t index, int) {
      // A template that fails on every chat may take seconds over each.
      if (index > firstFailed)
        return;
      try {
        encode(jobs[index]);
      } catch (...) {
        jobs[index].failure = std::current_exception();
        firstFailed = index;
      }
    });
    std::string tokens;
    for (const Job &job : std::exchange(jobs, {})) {
      if (job.failure)
        std::rethrow_exception(job.failure);
      tokens += job.tokens;
      unknown += job.unknown;
      summary.add(job.summary);
    }
    sink(tokens);
    waitingBytes = 0;
  }

  const Tokenizer &tokenizer;
  const hf::Pipeline *pipeline;
  ThreadPool pool;
  std::function<void(std::string_view)> sink;
  std::string path;
  /// The passages of the next job.
  std::vector<Passage> gathered;
  std::vector<Job> jobs;
  size_t waitingBytes = 0;
  uint64_t chats = 0;
  uint64_t unknown = 0;
};

} // namespace

uint32_t widthFor(const Tokenizer &tokenizer) {
  if (tokenizer.kind() == Tokenizer::Kind::Bytes)
    return 1;
  return tokenizer.size() <= 32768 && !tokenizer.huggingFace() ? 2 : 4;
}

CorpusSummary encodeFiles(const TextFiles &files, const Tokenizer &tokenizer, int threads,
                          const std::function<void(std::string_view)> &sink) {
  Encoder encoder(tokenizer, threads, sink);
  for (const std::string &path : files.paths)
    encoder.addFile(path, files.separator);
  return encoder.summary;
}

} // namespace nc
