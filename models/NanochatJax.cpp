// The nanochat-jax family, after ainaomotayo/nanochat-jax. Matrices are stored [in, out].
#include "models/Layers.h"
#include "models/Optimizers.h"

#include <cmath>

namespace nc::trace {

using llvm::StringRef;

//===--- The model ---===//

static bool isGated(const Config &config) { return config.text("ffn_type").ends_with("glu"); }

static int64_t headSize(const Config &config) {
  return config.integer("d_model") / config.integer("n_heads");
}

static Tensor mixTokens(const Config &config, const Scope &w, Tensor x, const Scope &shared) {
  std::optional<Tensor> before;
  if (config.flag("use_smear")) {
    before = previousToken(x, shared);
    x = x + sigmoid(w["smear.raw_alpha"]) * (*before - x);
  }
  x = rmsNorm(x, config.number("norm_eps"));

  int64_t width = headSize(config);
  Tensor q = splitHeads(matmul(x, w["attention.q_proj.kernel"]), width);
  Tensor k = splitHeads(matmul(x, w["attention.k_proj.kernel"]), width);
  Tensor v = splitHeads(matmul(x, w["attention.v_proj.kernel"]), width);
  if (config.flag("use_qk_norm")) {
    q = l2Norm(q, 1e-8);
    k = l2Norm(k, 1e-8);
  }
  q = rope(q, shared["cos"], shared["sin"]);
  k = rope(k, shared["cos"], shared["sin"]);

  AttentionSettings settings{.scale = config.number("qk_scale_factor") / std::sqrt(width),
                             .leading = config.integer("n_global_tokens")};
  if (shared.has("document"))
    settings.documents.add("document", shared["document"]);
  if (!config.isNull("logit_softcap"))
    settings.cap = config.number("logit_softcap");
  if (!config.isNull("sliding_window_size"))
    settings.window = config.integer("sliding_window_size");
  Tensor out = matmul(attention(q, k, v, settings), w["attention.out_proj.kernel"]);
  return before ? out - sigmoid(w["backout.raw_beta"]) * *before : out;
}

static Tensor feedForward(const Config &config, const Scope &w, Tensor x) {
  Tensor hidden = matmul(x, w["ffn.gate_proj.kernel"]);
  if (config.text("ffn_type") == "relu2") {
    Tensor positive = max(hidden, 0);
    hidden = positive * positive;
  } else if (config.text("ffn_type") == "swiglu") {
    hidden = hidden * sigmoid(hidden);
  } else {
    hidden = gelu(hidden);
  }
  if (isGated(config))
    hidden = hidden * matmul(x, w["ffn.up_proj.kernel"]);
  return matmul(hidden, w["ffn.down_proj.kernel"]);
}

/// `shared` holds what is the same for all layers: RoPE's tables, the value embedding and the
/// documents.
static Tensor layer(const Config &config, Tensor x, const Scope &w, const Scope &shared) {
  bool scaled = config.flag("use_per_layer_scalars");
  Tensor mixed = mixTokens(config, w, x, shared);
  if (shared.has("value"))
    mixed = mixed + shared["value"];
  x = x + (scaled ? w["alpha_attn"] * mixed : mixed);
  Tensor fed = feedForward(config, w, rmsNorm(x, config.number("norm_eps")));
  return x + (scaled ? w["alpha_ffn"] * fed : fed);
}

//===--- Muon ---===//

static Tensor newtonSchulz(Tensor x) {
  Tensor cubed = matmul(matmul(x, transpose(x)), x);
  return 1.5 * x - 0.5 * cubed;
}

/// The cubic iteration, on the wide orientation, whose Gram matrix is the smaller one.
static Tensor orthogonalize(Tensor x, int64_t steps) {
  int64_t rows = x.dim(0), columns = x.dim(1);
  x = x / (norm(x) + 1e-8);
  if (rows > columns)
    x = transpose(x);
  for (int64_t i = 0; i < steps; ++i)
    x = call("newton_schulz", newtonSchulz, x);
  return rows > columns ? transpose(x) * std::sqrt(1.0 * rows / columns) : x;
}

/// Every matrix is orthogonalized, the embeddings too, and every parameter decays.
static Tensors muon(Tensor weight, Tensor gradient, Tensor velocity, const Scope &settings,
                    bool nesterov, int64_t steps) {
  gradient = gradient * settings["clip"];
  velocity = settings["momentum"] * velocity + gradient;
  Tensor direction = nesterov ? gradient + settings["momentum"] * velocity : velocity;
  if (weight.rank() == 2)
    direction = orthogonalize(direction, steps);
  return {weight - settings["rate"] * (direction + settings["decay"] * weight), velocity};
}

//===--- The family ---===//

static std::vector<Key> ownKeys() {
  return {
      Key::integer("vocab_size", 256, 1, MaxVocabulary),
      Key::integer("d_model", 128, 1, MaxWidth),
      Key::integer("n_layers", 4, 1, MaxLayers),
      Key::integer("n_heads", 4, 1, MaxWidth),
      Key::integer("n_kv_heads", 4, 1, MaxWidth),
      Key::integer("max_seq_len", 64, 1, MaxLength),
      Key::integer("d_ff", std::nullopt, 1, 4 * MaxWidth),
      Key::text("ffn_type", "relu2", {"relu2", "gelu", "swiglu", "geglu"}),
      Key::number("norm_eps", 1e-6),
      Key::number("rope_base", 1e5, Tiny),
      Key::flag("tie_embeddings", false),
      Key::flag("use_qk_norm", true),
      Key::number("qk_scale_factor", 1.2),
      Key::number("logit_softcap", 30, Tiny).orNull(),
      Key::number("output_logits_scale", std::nullopt, Tiny),
      Key::flag("use_value_embeddings", true),
      Key::flag("use_per_layer_scalars", true),
      Key::flag("use_smear", true),
      Key::integer("sliding_window_size", std::nullopt, 1, MaxLength),
      Key::integer("n_global_tokens", 1, 0, MaxLength),
      Key::text("optimizer", "muon", {"muon", "adamw"}),
      Key::flag("muon_nesterov", true),
      Key::integer("muon_ns_steps", 5, 0, 100),
      Key::number("muon_momentum", 0.95, 0, 1).tunable(),
      Key::number("muon_weight_decay", 0.01).tunable(),
  };
}

namespace {

struct PresetSizes {
  StringRef name;
  int64_t width, layers, heads, keyHeads, length;
};

constexpr std::array<PresetSizes, 4> LargerPresets = {{{"small", 512, 6, 8, 8, 2048},
                                                       {"medium", 1024, 12, 16, 8, 2048},
                                                       {"large", 2048, 24, 32, 8, 4096},
                                                       {"xlarge", 4096, 32, 32, 8, 4096}}};

class NanochatJax final : public Family {
public:
  NanochatJax()
      : Family(
            "nanochat-jax", "max_seq_len",
            withCommonKeys(128, withCosineAdamKeys(3e-4, 0, 2000, withDocumentKeys(ownKeys())))) {}

  std::vector<std::string> presetNames() const override {
    std::vector<std::string> names = {"nano"};
    for (const PresetSizes &sizes : LargerPresets)
      names.push_back(sizes.name.str());
    return names;
  }

  std::optional<Overrides> preset(StringRef name) const override {
    // Muon barely learns at upstream's rate of 3e-4.
    constexpr double Rate = 0.02;
    if (name == "nano")
      return Overrides{{"learning_rate", Rate}};
    for (const PresetSizes &sizes : LargerPresets)
      if (name == sizes.name)
        return Overrides{{"d_model", sizes.width},
                         {"n_layers", sizes.layers},
                         {"n_heads", sizes.heads},
                         {"n_kv_heads", sizes.keyHeads},
                         {"max_seq_len", sizes.length},
                         {"vocab_size", 32000},
                         {"batch_size", 8},
                         {"total_steps", 10000},
                         {"warmup_steps", 100},
                         {"learning_rate", Rate}};
    return std::nullopt;
  }

  llvm::Error validate(const Config &config) const override {
    if (llvm::Error error = checkDocumentKeys(config))
      return error;
    return checkRotaryHeads(config, "d_model", "n_heads", "n_kv_heads");
  }

  std::vector<Parameter> parameters(const Config &config) const override {
    int64_t width = config.integer("d_model"), vocabulary = config.integer("vocab_size");
    int64_t keyWidth = headSize(config) * config.integer("n_kv_heads");
    int64_t hidden = isGated(config) ? roundUp(8 * width / 3, 256) : 4 * width;
    if (!config.isNull("d_ff"))
      hidden = config.integer("d_ff");

    std::vector<Parameter> all;
    auto kernel = [&](const std::string &name, int64_t in, int64_t out, double gain = 1) {
      all.push_back(
          {name + ".kernel", {in, out}, Initializer::truncatedNormal(gain / std::sqrt(in))});
    };
    Shape table = {vocabulary, width};
    all.push_back({"embed.embed.embedding", table, Initializer::normal(1 / std::sqrt(width))});
    if (config.flag("use_value_embeddings"))
      all.push_back({"value_embed.table", table, Initializer::normal(1e-4)});
    if (!config.flag("tie_embeddings"))
      kernel("lm_head", width, vocabulary);
    for (int64_t i = 0; i < config.integer("n_layers"); ++i) {
      std::string prefix = "layers." + std::to_string(i) + ".";
      double byDepth = 1 / std::sqrt(2 * (i + 1));
      kernel(prefix + "attention.q_proj", width, width);
      kernel(prefix + "attention.k_proj", width, keyWidth);
      kernel(prefix + "attention.v_proj", width, keyWidth);
      kernel(prefix + "attention.out_proj", width, width, byDepth);
      kernel(prefix + "ffn.gate_proj", width, hidden);
      if (isGated(config))
        kernel(prefix + "ffn.up_proj", width, hidden);
      kernel(prefix + "ffn.down_proj", hidden, width, byDepth);
      if (config.flag("use_per_layer_scalars"))
        for (const char *scalar : {"alpha_attn", "alpha_ffn"})
          all.push_back({prefix + scalar, {}, Initializer::constant(1)});
      if (config.flag("use_smear"))
        for (const char *gate : {"smear.raw_alpha", "backout.raw_beta"})
          all.push_back({prefix + gate, {width}, Initializer::constant(-10)});
    }
    return all;
  }

  Tensor logits(const Config &config, const Scope &w, Tensor tokens) const override {
    Tensors tables =
        ropeTables(tokens.dim(1), headSize(config) / 2, config.number("rope_base"), +1);
    Scope shared = documentsOf(config, tokens);
    shared.add("cos", tables[0]);
    shared.add("sin", tables[1]);
    if (config.flag("use_value_embeddings"))
      shared.add("value", gather(w["value_embed.table"], tokens));

    Tensor embedding = w["embed.embed.embedding"];
    Tensor x = gather(embedding, tokens);
    for (int64_t i = 0; i < config.integer("n_layers"); ++i)
      x = call("layer", layer, config, x, w.in("layers." + std::to_string(i)), shared);
    x = rmsNorm(x, config.number("norm_eps"));
    x = matmul(x, config.flag("tie_embeddings") ? transpose(embedding) : w["lm_head.kernel"]);
    return config.isNull("output_logits_scale") ? x : x * config.number("output_logits_scale");
  }

  void update(const Config &config, Step &step) const override {
    if (config.text("optimizer") == "adamw") {
      clippedAdamW(step, [](StringRef parameter) { return parameter.ends_with(".kernel"); });
      return;
    }
    Scope settings;
    settings.add("rate", cosineSchedule(step));
    settings.add("clip", clipFactor(step));
    settings.add("momentum", step["muon_momentum"]);
    settings.add("decay", step["muon_weight_decay"]);
    for (const auto &[parameter, weight] : step.parameters) {
      Tensor velocity = step.state("first." + parameter, weight.shape());
      Tensors next = call("muon", muon, weight, step.gradients[parameter], velocity, settings,
                          config.flag("muon_nesterov"), config.integer("muon_ns_steps"));
      step.replace(parameter, next[0]);
      step.replace("first." + parameter, next[1]);
    }
  }
};

} // namespace

const Family &nanochatJaxFamily() {
  static const NanochatJax family;
  return family;
}

} // namespace nc::trace
