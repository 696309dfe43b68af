// `ncc sample`: continues a prompt, or chats.
#include "driver/commands/Infer.h"
#include "harness/commands/Bench.h"
#include "harness/data/Text.h"
#include "harness/data/hf/Pipeline.h"
#include "harness/serve/Prompts.h"
#include "harness/serve/TextStream.h"
#include "harness/train/Checkpoint.h"
#include "runtime/support/Clock.h"
#include "runtime/support/Files.h"

#include "llvm/ADT/StringExtras.h"

#include <iostream>
#include <unistd.h>

namespace nc {
namespace {

constexpr int64_t MostAtOnce = 64;

/// A model's bytes must not steer the terminal.
void print(std::string_view text) {
  static const bool IsTerminal = isatty(STDOUT_FILENO) != 0;
  std::string shown = IsTerminal ? printable(text) : std::string(text);
  if (std::fwrite(shown.data(), 1, shown.size(), stdout) != shown.size() ||
      std::fflush(stdout) != 0)
    throw Error("cannot write to standard output");
}

std::vector<uint32_t> parseIds(llvm::StringRef list) {
  std::vector<uint32_t> ids;
  for (llvm::StringRef item : llvm::split(list, ','))
    if (item.trim().getAsInteger(10, ids.emplace_back()))
      throw UsageError("--prompt-ids takes token ids such as 1,2,3, not '" +
                       item.take_front(40).str() + "'");
  return ids;
}

/// Times the prompts up to the last first token, and the tokens after that.
class Speedometer {
public:
  void count(bool isFirst) {
    last = nanoseconds();
    tokens = isFirst ? 0 : tokens + 1;
    prompted = isFirst ? last : prompted;
  }

  void report(size_t promptTokens) const {
    double seconds = static_cast<double>(last - prompted) * 1e-9;
    std::fprintf(stderr, "%zu prompt tokens in %.1f ms; then %ld tokens at %.1f tokens/s\n",
                 promptTokens, static_cast<double>(prompted - start) * 1e-6, tokens,
                 tokens > 0 ? static_cast<double>(tokens) / seconds : 0);
  }

private:
  int64_t start = nanoseconds(), prompted = start, last = start, tokens = 0;
};

class Sample {
public:
  Sample(Engine &engine, const SampleOptions &options) : engine(engine), options(options) {}

  /// Prints each answer after `opening`, the first as it is made. Returns the first's text.
  std::string answer(const Prompt &prompt, const std::string &opening) {
    struct Answer {
      std::string unprinted;
      int64_t tokens = 0;
      Piece::End end = Piece::End::No;
    };
    std::vector<Answer> answers(options.samples, {options.printIds ? "" : opening});
    std::string first;
    Speedometer speed;
    for (Answer &answer : answers) {
      Generation generation = describe(prompt);
      generation.take = [&](const Piece &piece) {
        if (piece.id)
          speed.count(answer.tokens++ == 0);
        if (!options.printIds)
          answer.unprinted += piece.text;
        else if (piece.id)
          answer.unprinted += (answer.tokens > 1 ? "," : "") + std::to_string(*piece.id);
        if (&answer == answers.data())
          first += piece.text;
        answer.end = piece.end;
      };
      engine.add(std::move(generation));
    }
    for (Answer &answer : answers) {
      if (&answer != answers.data() && !options.printIds)
        print("---\n");
      for (; answer.end == Piece::End::No; engine.step())
        print(std::exchange(answer.unprinted, ""));
      print(answer.unprinted + "\n");
      explain(answer.end);
    }
    if (options.stats)
      speed.report(prompt.ids.size() * answers.size());
    return first;
  }

  /// The oldest turns are dropped to leave room for an answer.
  void chat() {
    if (const hf::Pipeline *pipeline = engine.tokenizer.huggingFace())
      pipeline->chatTemplate().start();
    using Role = ChatMessage::Role;
    std::vector<ChatMessage> messages;
    if (!options.system.empty())
      messages.push_back({Role::System, options.system});
    int64_t kept = std::ssize(messages), context = engine.limits.context;
    int64_t longest = context - std::min(options.maxTokens, context / 4);
    bool asks = isatty(STDIN_FILENO) != 0;
    for (std::string line;
         (asks && std::fputs("> ", stderr) < 0) || std::getline(std::cin, line);) {
      if (line.starts_with("\xFF\xFE") || line.starts_with("\xFE\xFF"))
        throw Error("standard input is UTF-16; a chat takes UTF-8");
      llvm::StringRef text = llvm::StringRef(withoutBom(line)).rtrim();
      if (text.empty())
        continue;
      messages.push_back({Role::User, text.str()});
      Prompt prompt = promptOfChat(engine.tokenizer, messages);
      while (std::ssize(prompt.ids) > longest && std::ssize(messages) > kept + 1) {
        messages.erase(messages.begin() + kept, messages.begin() + kept + 2);
        prompt = promptOfChat(engine.tokenizer, messages);
      }
      try {
        messages.push_back({Role::Assistant, answer(prompt, "")});
      } catch (const ContextFull &error) {
        if (!asks)
          throw;
        std::fprintf(stderr, "ncc: %s\n", error.what());
        messages.pop_back();
      }
    }
  }

private:
  Generation describe(const Prompt &prompt) {
    Generation generation{.prompt = prompt.ids,
                          .maxTokens = options.maxTokens,
                          .sampling = options.sampling,
                          .stops = options.stops,
                          .stopsAtEnd = !options.ignoreEos,
                          .opensText = prompt.opensText,
                          .slides = options.slide};
    generation.sampling.stream = started++;
    llvm::append_range(generation.stops, prompt.stops);
    return generation;
  }

  void explain(Piece::End end) {
    if (end == Piece::End::NotFinite)
      throw Error("the model's logits are not finite");
    if (end == Piece::End::ContextFull && !std::exchange(explained, true))
      std::fprintf(stderr, "ncc: context full: the model holds %ld tokens; --slide would go on\n",
                   engine.limits.context);
  }

  Engine &engine;
  const SampleOptions &options;
  uint64_t started = 0;
  bool explained = false;
};

} // namespace

void sampleCommand(InferOptions model, SampleOptions options) {
  if (llvm::is_contained(options.stops, ""))
    throw UsageError("--stop takes a text that is not empty");
  std::vector<uint32_t> ids =
      options.promptIds ? parseIds(*options.promptIds) : std::vector<uint32_t>();
  // Ids go in and come out without a tokenizer.
  if (!ids.empty() && options.stops.empty())
    model.fallbackTokenizer.emplace();
  int64_t atOnce = std::min(options.samples, MostAtOnce);
  Profile profile;
  model.profile = options.profile ? &profile : nullptr;
  OpenCheckpoint checkpoint(model, doublingUpTo(atOnce), atOnce);
  profile.clear();
  if (!options.printIds && model.tokenizer.empty() && lacksTokenizer(checkpoint.folder)) {
    std::fputs("ncc: note: the checkpoint has no tokenizer, so these are ids\n", stderr);
    options.printIds = true;
  }
  const Tokenizer &tokenizer = checkpoint.tokenizer;
  Engine engine(checkpoint.decoder(), tokenizer, options.engine);
  Sample sample(engine, options);
  if (options.chat)
    return sample.chat();

  TextStream stream;
  std::string opening = stream.add(options.prompt);
  opening += stream.add(tokenizer.decode(ids));
  sample.answer(ids.empty() ? promptOfText(tokenizer, options.prompt) : Prompt{ids},
                opening + stream.finish());
  if (options.profile)
    printProfile(profile.rows(), profile.peak(), stderr);
}

} // namespace nc
