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

static Tensor previousTokenBody(Tensor x) {
  int64_t length = x.dim(1);
  if (length == 1)
    return full(x.shape(), 0);
  return pad(slice(x, 1, 0, length - 1), 1, 1, length);
}

Tensor previousToken(Tensor x, Here here) {
  return call({"previous_token", here}, previousTokenBody, x);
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

static Tensor attentionBody(Tensor q, Tensor k, Tensor v, double scale, std::optional<double> cap,
                            std::optional<int64_t> window, int64_t leading) {
  int64_t batch = q.dim(0), time = q.dim(1), heads = q.dim(2);
  q = transpose(q, {0, 2, 1, 3});
  k = transpose(repeatHeads(k, heads), {0, 2, 3, 1});
  v = transpose(repeatHeads(v, heads), {0, 2, 1, 3});
  Tensor scores = matmul(q, k) * scale;
  if (cap)
    scores = softcap(scores, *cap);
  Tensor weights = softmax(select(visible(time, window, leading), scores, -FLT_MAX));
  return reshape(transpose(matmul(weights, v), {0, 2, 1, 3}), {batch, time, -1});
}

Tensor attention(Tensor q, Tensor k, Tensor v, AttentionSettings settings, Here here) {
  return call({"attention", here}, attentionBody, q, k, v, settings.scale, settings.cap,
              settings.window, settings.leading);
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
