// Generates many sequences at once. Each step prefills a chunk of the waiting prompts, and then
// decodes one token of every other sequence, so a long prompt never stalls the rest.
#pragma once

#include "harness/data/Tokenizer.h"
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
};

struct Generation {
  std::vector<uint32_t> prompt;
  int64_t maxTokens = INT32_MAX;
  Sampling sampling;
  std::vector<std::string> stops;
  /// Whether the end of a document or of the assistant's turn ends it.
  bool stopsAtEnd = true;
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

class Engine {
public:
  Engine(Decoder &decoder, Tokenizer tokenizer);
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
  void prefill();
  void decode();
  void addRow(Sequence &sequence);
  void advance(Sequence &sequence, std::span<const float> logits);
  void finish(Sequence &sequence, Piece last);

  const std::vector<uint32_t> endIds = tokenizer.endIds();
  Decoder &decoder;
  PagePool pool;
  /// The pages that the running sequences may come to hold.
  int64_t reserved = 0;
  Sequences waiting, running;
  std::vector<TokenRow> rows;
  Sampler::Scratch scratch;
};

} // namespace nc
