// Generates many sequences at once. Each step prefills a chunk of the waiting prompts, and then
// decodes one token of every other sequence, so a long prompt never stalls the rest.
#pragma once

#include "harness/data/Tokenizer.h"
#include "harness/serve/Calculator.h"
#include "harness/serve/PagePool.h"
#include "harness/serve/Sampler.h"
#include "runtime/support/Error.h"

namespace nc {

/// What a generation hands over after each token, and at its end.
struct Piece {
  enum class End : uint8_t { No, Stopped, Length, ContextFull, Cancelled, NotFinite };
  std::optional<uint32_t> id;
  std::string text;
  End end = End::No;
  /// The prompt's tokens that were found in the cache.
  int64_t reused = 0;
  /// The token that has ended it, which is no part of the answer.
  std::optional<uint32_t> endId;
  /// Of `id` or `endId`, if the generation asks for it.
  std::optional<TokenScore> score;
  /// Whether the token is the prompt's, and has no text here, or is the calculator's.
  bool isPrompt = false, isForced = false;
};

struct Generation {
  std::vector<uint32_t> prompt;
  int64_t maxTokens = INT32_MAX;
  Sampling sampling;
  std::vector<std::string> stops;
  /// Whether one of the engine's end ids ends it.
  bool stopsAtEnd = true;
  /// If set, each new token has a score, which lists so many of the likeliest.
  std::optional<size_t> scores;
  /// If not 0, the prompt's tokens from this one on come first, each with its score. Without new
  /// tokens the last is never read, so it may lie past the context.
  int64_t scoresFrom = 0;
  /// Whether its text is one of its own, and not more of the prompt's.
  bool opensText = false;
  /// Whether a full context drops its older half, rather than ending it.
  bool slides = false;
  /// Only generations of one scope reuse each other's pages.
  std::string cacheScope;
  std::function<void(const Piece &)> take;
  /// Asked before each step. May be empty.
  std::function<bool()> isCancelled;
};

class ContextFull : public Error {
public:
  using Error::Error;
};

struct EngineOptions {
  /// By default the tokenizer's: the end of a document, and of the assistant's turn.
  std::optional<std::vector<uint32_t>> endIds;
  /// Whether calls of the calculator are answered, if the tokenizer has its markers.
  bool calculates = true;
  /// Whether all prompts are read before anything decodes. That makes fewer and fuller steps, for
  /// a caller who only waits for the end. Neighbours then also share a page up to where they part.
  bool isOffline = false;
};

class Engine {
public:
  Engine(Decoder &decoder, Tokenizer tokenizer, const EngineOptions &options = {});
  ~Engine();

  /// Throws unless the model can continue the prompt. Safe on any thread.
  void check(const Generation &generation) const;
  /// It waits until the batch and the cache have room for all that it may need.
  void add(Generation generation);
  /// Returns false once there is nothing to do.
  bool step();
  void cancelAll();

  int64_t runningCount() const { return std::ssize(running); }

  const DecoderLimits limits;
  const Tokenizer tokenizer;

private:
  struct Sequence;
  using Sequences = std::list<Sequence>;

  void admit();
  /// Returns whether any prompt is left to read.
  bool prefill();
  /// Gives `sequence` a copy of the page in which it parts from `donor`. Returns false if it should
  /// wait a step, since the donor has yet to write that page.
  bool shareLastPage(const Sequence &donor, Sequence &sequence);
  void decode();
  void addRow(Sequence &sequence);
  void advance(Sequence &sequence, std::span<const float> logits);
  void emit(Sequence &sequence, Piece piece);
  void finish(Sequence &sequence, Piece last);

  const std::vector<uint32_t> endIds;
  const Calculator calculator;
  const bool isOffline;
  Decoder &decoder;
  PagePool pool;
  /// The pages that the running sequences may come to hold.
  int64_t reserved = 0;
  Sequences waiting, running;
  std::vector<TokenRow> rows;
  Sampler::Scratch scratch;
};

} // namespace nc
