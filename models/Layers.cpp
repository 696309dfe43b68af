#include "models/Layers.h"

#include <cfloat>
#include <cmath>
#include <numbers>

namespace nc::trace {

static Tensor rmsNormBody(Tensor x, double eps) {
  return x * spread(rsqrt(mean(x * x, -1) + eps), x);
}

Tensor rmsNorm(Tensor x, double eps, Here here) {
  return call({"rms_norm", here}, rmsNormBody, x, eps);
}

static Tensor l2NormBody(Tensor x, double eps) { return x / spread(sqrt(sum(x * x, -1)) + eps, x); }

Tensor l2Norm(Tensor x, double eps, Here here) {
  return call({"l2_norm", here}, l2NormBody, x, eps);
}

static Tensor layerNormBody(Tensor x, Tensor gain, Tensor bias, double eps) {
  return rmsNorm(x - spread(mean(x, -1), x), eps) * gain + bias;
}

Tensor layerNorm(Tensor x, Tensor gain, Tensor bias, double eps, Here here) {
  return call({"layer_norm", here}, layerNormBody, x, gain, bias, eps);
}

static Tensor softcapBody(Tensor x, double cap) { return cap * tanh(x / cap); }

Tensor softcap(Tensor x, double cap, Here here) {
  return call({"softcap", here}, softcapBody, x, cap);
}

static Tensor geluBody(Tensor x) {
  Tensor gate = 1 + tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * (x * x * x)));
  return 0.5 * x * gate;
}

Tensor gelu(Tensor x, Here here) { return call({"gelu", here}, geluBody, x); }

/// Each position gets the values of `steps` before, or zeros.
static Tensor delayed(Tensor x, int64_t steps, Element element = Element::F32) {
  int64_t length = x.dim(1);
  if (length <= steps)
    return full(x.shape(), 0, element);
  return pad(slice(x, 1, 0, length - steps), 1, steps, length);
}

static Tensor previousTokenBody(Tensor x) { return delayed(x, 1); }

Tensor previousToken(Tensor x, Here here) {
  return call({"previous_token", here}, previousTokenBody, x);
}

Scope findDocuments(Tensor tokens, int64_t bos, Here here) {
  Scope documents;
  documents.add("is_bos", tokens == Operand(static_cast<double>(bos), here));
  documents.add("document", cumsum(convert(documents["is_bos"], Element::I32, here), 1, here));
  return documents;
}

Tensor previousToken(Tensor x, const Scope &documents, Here here) {
  Tensor before = previousToken(x, here);
  if (!documents.has("is_bos"))
    return before;
  return select(spread(documents["is_bos"], x, here), 0, before, here);
}

static Tensors ropeTablesBody(int64_t length, int64_t half, double base, int direction) {
  Tensor position = iota({length, half}, 0, Element::F32);
  Tensor channel = iota({length, half}, 1, Element::F32);
  Tensor angle = position * pow(base, -channel / half);
  if (direction < 0)
    angle = -angle;
  return {cos(angle), sin(angle)};
}

Tensors ropeTables(int64_t length, int64_t half, double base, int direction, Here here) {
  return call({"rope_tables", here}, ropeTablesBody, length, half, base, direction);
}

static Tensor ropeBody(Tensor x, Tensor cos, Tensor sin) {
  int64_t half = x.dim(-1) / 2;
  Tensor low = slice(x, -1, 0, half), high = slice(x, -1, half, half);
  cos = broadcast(cos, low.shape(), {1, 3});
  sin = broadcast(sin, low.shape(), {1, 3});
  return concat({low * cos - high * sin, low * sin + high * cos}, -1);
}

Tensor rope(Tensor x, Tensor cos, Tensor sin, Here here) {
  return call({"rope", here}, ropeBody, x, cos, sin);
}

Tensor splitHeads(Tensor x, int64_t width, Here here) {
  return reshape(x, {x.dim(0), x.dim(1), -1, width}, here);
}

static Tensor softmax(Tensor x) {
  Tensor weights = exp(x - spread(stopGradient(maxOver(x, -1)), x));
  return weights / spread(sum(weights, -1), weights);
}

/// Repeats each head of `x` so that there are `heads` in all.
static Tensor repeatHeads(Tensor x, int64_t heads) {
  int64_t batch = x.dim(0), time = x.dim(1), groups = x.dim(2), width = x.dim(3);
  if (groups == heads)
    return x;
  Tensor repeated = broadcast(x, {batch, time, groups, heads / groups, width}, {0, 1, 2, 4});
  return reshape(repeated, {batch, time, heads, width});
}

/// `[query, key]`: whether the query sees the key.
static Tensor visible(int64_t length, std::optional<int64_t> window, int64_t leading) {
  Tensor query = iota({length, length}, 0), key = iota({length, length}, 1);
  Tensor causal = key <= query;
  if (!window || *window >= length)
    return causal;
  Tensor near = query - key < *window;
  return causal & (leading > 0 ? near | (key < leading) : near);
}

/// `[batch, 1, query, key]`, for `[batch, time]` numbers of documents.
static Tensor visibleInDocument(Tensor document, std::optional<int64_t> window, int64_t leading) {
  int64_t length = document.dim(1);
  Shape pairs = {document.dim(0), 1, length, length};
  Tensor same = broadcast(document, pairs, {0, 2}) == broadcast(document, pairs, {0, 3});
  Tensor near = visible(length, window, 0);
  if (!window || *window >= length || leading == 0)
    return near & same;
  // A key is among the first of its document if the one so many before it is in another, or none.
  Tensor isLeading = delayed(document + 1, leading, Element::I32) != document + 1;
  return visible(length, std::nullopt, 0) & same & (near | broadcast(isLeading, pairs, {0, 3}));
}

static Tensor attentionBody(Tensor q, Tensor k, Tensor v, const Scope &documents, double scale,
                            std::optional<double> cap, std::optional<int64_t> window,
                            int64_t leading) {
  int64_t batch = q.dim(0), time = q.dim(1), heads = q.dim(2);
  q = transpose(q, {0, 2, 1, 3});
  k = transpose(repeatHeads(k, heads), {0, 2, 3, 1});
  v = transpose(repeatHeads(v, heads), {0, 2, 1, 3});
  Tensor scores = matmul(q, k) * scale;
  if (cap)
    scores = softcap(scores, *cap);
  Tensor seen = documents.has("document")
                    ? visibleInDocument(documents["document"], window, leading)
                    : visible(time, window, leading);
  Tensor weights = softmax(select(seen, scores, -FLT_MAX));
  return reshape(transpose(matmul(weights, v), {0, 2, 1, 3}), {batch, time, -1});
}

Tensor attention(Tensor q, Tensor k, Tensor v, const AttentionSettings &settings, Here here) {
  return call({"attention", here}, attentionBody, q, k, v, settings.documents, settings.scale,
              settings.cap, settings.window, settings.leading);
}

static Tensor crossEntropyBody(Tensor logits, Tensor targets) {
  Tensor top = stopGradient(maxOver(logits, -1));
  Tensor logSumExp = log(sum(exp(logits - spread(top, logits)), -1)) + top;
  Tensor classes = iota(logits.shape(), -1);
  Tensor picked = sum(select(classes == spread(targets, logits), logits, 0), -1);
  Tensor counted = targets >= 0;
  return select(counted, logSumExp - picked, 0);
}

Tensor crossEntropy(Tensor logits, Tensor targets, Here here) {
  return call({"cross_entropy", here}, crossEntropyBody, logits, targets);
}

} // namespace nc::trace
