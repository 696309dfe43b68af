// GPT-2, without dropout. Parameters have the names and [in, out] layouts of its published weights.
#include "models/Layers.h"
#include "models/Optimizers.h"

#include <cmath>

namespace nc::trace {

using llvm::StringRef;

static Tensor linear(const Scope &w, Tensor x) { return matmul(x, w["weight"]) + w["bias"]; }

static Tensor normalize(const Scope &w, Tensor x, double eps) {
  return layerNorm(x, w["weight"], w["bias"], eps);
}

static Tensor block(Tensor x, const Scope &w, int64_t heads, double eps) {
  int64_t channels = x.dim(-1), width = channels / heads;
  Tensor qkv = linear(w.in("attn.c_attn"), normalize(w.in("ln_1"), x, eps));
  Tensor q = splitHeads(slice(qkv, -1, 0, channels), width);
  Tensor k = splitHeads(slice(qkv, -1, channels, channels), width);
  Tensor v = splitHeads(slice(qkv, -1, 2 * channels, channels), width);
  x = x + linear(w.in("attn.c_proj"), attention(q, k, v, {.scale = 1 / std::sqrt(width)}));
  Tensor hidden = gelu(linear(w.in("mlp.c_fc"), normalize(w.in("ln_2"), x, eps)));
  return x + linear(w.in("mlp.c_proj"), hidden);
}

static std::vector<Key> ownKeys() {
  return {
      Key::integer("vocab_size", 50257, 1, MaxVocabulary),
      Key::integer("n_positions", 1024, 1, MaxLength),
      Key::integer("n_embd", 768, 1, MaxWidth),
      Key::integer("n_layer", 12, 1, MaxLayers),
      Key::integer("n_head", 12, 1, MaxWidth),
      Key::number("layer_norm_epsilon", 1e-5),
  };
}

namespace {

class Gpt2 final : public Family {
public:
  Gpt2()
      : Family("gpt2", "n_positions",
               withCommonKeys(8, withCosineAdamKeys(6e-4, 100, 10000, ownKeys()))) {}

  std::vector<std::string> presetNames() const override { return {"gpt2", "gpt2-tiny"}; }

  std::optional<Overrides> preset(StringRef name) const override {
    if (name == "gpt2")
      return Overrides{};
    if (name == "gpt2-tiny")
      return Overrides{{"vocab_size", 256},   {"n_positions", 64},    {"n_embd", 128},
                       {"n_layer", 4},        {"n_head", 4},          {"batch_size", 32},
                       {"total_steps", 2000}, {"learning_rate", 3e-3}};
    return std::nullopt;
  }

  llvm::Error validate(const Config &config) const override {
    return checkMultiple(config, "n_embd", "n_head");
  }

  std::vector<Parameter> parameters(const Config &config) const override {
    int64_t width = config.integer("n_embd"), layers = config.integer("n_layer");
    std::vector<Parameter> all = {
        {"wte.weight", {config.integer("vocab_size"), width}, Initializer::normal(0.02)},
        {"wpe.weight", {config.integer("n_positions"), width}, Initializer::normal(0.01)}};
    auto withBias = [&](const std::string &name, const Shape &shape, Initializer initial) {
      all.push_back({name + ".weight", shape, initial});
      all.push_back({name + ".bias", {shape.back()}, Initializer::constant(0)});
    };
    auto one = Initializer::constant(1), plain = Initializer::normal(0.02);
    auto residual = Initializer::normal(0.02 / std::sqrt(2 * layers));
    for (int64_t i = 0; i < layers; ++i) {
      std::string prefix = "h." + std::to_string(i) + ".";
      withBias(prefix + "ln_1", {width}, one);
      withBias(prefix + "attn.c_attn", {width, 3 * width}, plain);
      withBias(prefix + "attn.c_proj", {width, width}, residual);
      withBias(prefix + "ln_2", {width}, one);
      withBias(prefix + "mlp.c_fc", {width, 4 * width}, plain);
      withBias(prefix + "mlp.c_proj", {4 * width, width}, residual);
    }
    withBias("ln_f", {width}, one);
    return all;
  }

  Tensor logits(const Config &config, const Scope &w, Tensor tokens) const override {
    double eps = config.number("layer_norm_epsilon");
    Tensor x = gather(w["wte.weight"], tokens) + w["wpe.weight"];
    for (int64_t i = 0; i < config.integer("n_layer"); ++i)
      x = call("block", block, x, w.in("h." + std::to_string(i)), config.integer("n_head"), eps);
    x = normalize(w.in("ln_f"), x, eps);
    return matmul(x, transpose(w["wte.weight"]));
  }

  /// Matrices and embeddings decay; gains and biases do not.
  void update(const Config &, Step &step) const override {
    clippedAdamW(step, [&](StringRef name) { return step.parameters[name.str()].rank() == 2; });
  }
};

} // namespace

const Family &gpt2Family() {
  static const Gpt2 family;
  return family;
}

} // namespace nc::trace
