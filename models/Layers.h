// Layers that the families share. Heads are laid out [batch, time, head, channel].
//
// Those that take a `Here` are private functions in the traced file, so their ops lead back both to
// Layers.cpp and to the model's line.
#pragma once

#include "frontend/Tracer.h"

namespace nc::trace {

/// To unit root mean square over the last axis.
Tensor rmsNorm(Tensor x, double eps, Here here = {});
/// To unit length over the last axis.
Tensor l2Norm(Tensor x, double eps, Here here = {});
Tensor layerNorm(Tensor x, Tensor gain, Tensor bias, double eps, Here here = {});

Tensor softcap(Tensor x, double cap, Here here = {});
/// In its tanh form.
Tensor gelu(Tensor x, Here here = {});
/// Each position gets the values of the one before, and the first gets zeros.
Tensor previousToken(Tensor x, Here here = {});

/// Where a row packs several documents, the tensors that keep them apart: `document` numbers each
/// token's, and `is_bos` marks their first tokens. Layers take it in a Scope, which may lack both.
Scope findDocuments(Tensor tokens, int64_t bos, Here here = {});
/// `previousToken`, which the first token of each document gets zeros from too.
Tensor previousToken(Tensor x, const Scope &documents, Here here = {});

/// The cosine and sine of `direction * position * base^(-i / half)`, each `[length, half]`.
Tensors ropeTables(int64_t length, int64_t half, double base, int direction, Here here = {});
/// Rotates channel i of each head with channel i + half.
Tensor rope(Tensor x, Tensor cos, Tensor sin, Here here = {});

/// Cuts the last axis of `[batch, time, channels]` into heads of `width`.
Tensor splitHeads(Tensor x, int64_t width, Here here = {});

struct AttentionSettings {
  double scale;
  /// Softcaps the scaled scores.
  std::optional<double> cap;
  /// How many of the newest keys a query sees, its own included.
  std::optional<int64_t> window;
  /// How many of the first keys it sees beside those.
  int64_t leading = 0;
  /// From `findDocuments`. A query then sees what it would if its document had the row alone.
  Scope documents;
};

/// Causal attention in which query head h reads key head `h / (heads / key heads)`. The heads of
/// the result are joined again: `[batch, time, channels]`.
Tensor attention(Tensor q, Tensor k, Tensor v, const AttentionSettings &settings, Here here = {});

/// Each token's cross-entropy, or 0 where its target is negative.
Tensor crossEntropy(Tensor logits, Tensor targets, Here here = {});

} // namespace nc::trace
