// What the harness does with entries that take tokens: a step, an evaluation, a sample.
#pragma once

#include "harness/data/Batches.h"
#include "runtime/Session.h"

namespace nc {

/// An entry that takes `tokens`, i32 [rows, length].
class TokenEntry {
public:
  /// Throws unless the entry takes tokens and gives `result` in f32. An entry that gives `loss`
  /// must also take `targets`.
  TokenEntry(Session &session, const Entry &entry, const std::string &result);

  int64_t rows() const { return entry.arguments[tokens].shape[0]; }
  int64_t length() const { return entry.arguments[tokens].shape[1]; }
  /// The number of ids that it accepts, if it says.
  std::optional<int64_t> vocabulary() const;

  /// Returns the result, which is valid until the next run.
  std::span<const float> run(const Batch &batch);

  Session &session;
  const Entry &entry;

private:
  size_t tokens;
  std::optional<size_t> targets;
  size_t output;
};

uint64_t parameterCount(const Entry &entry);

struct Evaluation {
  /// In nats per token.
  double loss = 0;
  /// Over the raw bytes of the targets. Special tokens count for nothing.
  double bitsPerByte = 0;
};

/// If the rows do not fit in `maxBatches`, it takes an even spread of them. Gives nothing if
/// `cancelled` says so between two batches, or if there is no row.
std::optional<Evaluation> evaluate(TokenEntry &loss, const ValidationRows &data,
                                   const Tokenizer &tokenizer, uint64_t maxBatches,
                                   const std::function<bool()> &cancelled);

/// Continues the prompt by running all of `forward` for each token. It ends after `maxTokens` or
/// `maxSeconds`, or at a BOS or the end of the assistant's turn. Returns the prompt's text too.
std::string sampleText(TokenEntry &forward, const Tokenizer &tokenizer, std::vector<uint32_t> ids,
                       int64_t maxTokens, double maxSeconds, uint64_t seed);

} // namespace nc
