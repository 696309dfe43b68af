// A model that takes tokens one at a time, and remembers them in pages.
#pragma once

#include "runtime/Session.h"

#include <functional>

namespace nc {

constexpr int64_t PageTokens = 16;

constexpr int64_t pagesFor(int64_t tokens) { return (tokens + PageTokens - 1) / PageTokens; }

/// One token of a step. The tokens before it must have been given already, or be in the same step.
struct TokenRow {
  uint32_t token = 0;
  int64_t position = 0;
  /// The pages of its sequence, at least up to its own.
  std::span<const int32_t> pages;
};

struct DecoderLimits {
  /// Positions in a sequence.
  int64_t context = 0;
  int64_t pages = 0;
  /// Tokens in one call of `decode`, and of `prefill`.
  int64_t decodeRows = 0;
  int64_t prefillRows = 0;
  /// The logits of one token, and the ids that the model takes.
  int64_t logits = 0;
  int64_t vocabulary = 0;
  bool copiesPages = false;
};

/// Sets the parameters that an entry takes.
using ParameterLoader = std::function<void(const Entry &)>;

class Decoder {
public:
  virtual ~Decoder() = default;

  /// Takes the weights, first and whenever they have changed. That outdates all pages.
  virtual void load(const ParameterLoader &loader) {}
  /// Frees the matrices that are only read in their packed form. They must be the session's own.
  virtual void dropUnpacked() {}

  /// Only remembers the tokens. Like `decode`, it throws if a position is past the context.
  virtual void prefill(std::span<const TokenRow> rows) = 0;
  /// Remembers the tokens, and gives the logits after each. They are valid until the next call.
  virtual std::span<const float> decode(std::span<const TokenRow> rows) = 0;
  /// Only where the limits say that it can.
  virtual void copyPage(int32_t from, int32_t to) {}
  /// Takes the cache's memory now, and not as it fills.
  virtual void claimMemory() {}

  const DecoderLimits &limits() const { return sizes; }

protected:
  void check(std::span<const TokenRow> rows, int64_t most) const;

  DecoderLimits sizes;
};

/// Runs the entries that nc-derive-decode gives. Where that has left `forward`, it runs all of it
/// for each token of up to `sequences`, within `context` positions, or with 0 the model's length.
std::unique_ptr<Decoder> createDecoder(const Artifact &artifact, Session &session,
                                       int64_t sequences, int64_t context);

} // namespace nc
