// The nanochat family, after karpathy/nanochat. Matrices are stored [out, in].
#include "models/Layers.h"
#include "models/Optimizers.h"

#include "llvm/ADT/StringExtras.h"

#include <cmath>
#include <numbers>

namespace nc::trace {

using llvm::StringRef;

constexpr double NormEps = 0x1p-23, LogitCap = 15;
constexpr int64_t SmearChannels = 24, ValueGateChannels = 12;

//===--- The model ---===//

static int64_t headSize(const Config &config) {
  return config.integer("n_embd") / config.integer("n_head");
}

/// Every other layer has one, and the last always does.
static bool hasValueEmbedding(int64_t layer, int64_t layers) {
  return (layers - 1 - layer) % 2 == 0;
}

/// How many keys a query sees in a short layer, its own included. The last layer is always long.
static std::optional<int64_t> windowOf(const Config &config, int64_t layer) {
  StringRef pattern = config.text("window_pattern");
  int64_t length = config.integer("sequence_len"), keys = 1 + ceilDiv(length, 512) * 128;
  bool isShort = llvm::toUpper(pattern[layer % pattern.size()]) == 'S';
  if (isShort && layer != config.integer("n_layer") - 1 && keys < length)
    return keys;
  return std::nullopt;
}

static Tensor linear(Tensor x, Tensor weight, Here here = {}) {
  return matmul(x, transpose(weight, here), here);
}

/// `w` holds the block's weights, its two lambdas and, in some layers, the embedded `value`.
static Tensor block(Tensor x, Tensor first, Tensor cos, Tensor sin, const Scope &w,
                    const Scope &documents, int64_t width, std::optional<int64_t> window) {
  x = w["resid_lambda"] * x + w["x0_lambda"] * first;
  Tensor h = rmsNorm(x, NormEps);
  Tensor q = splitHeads(linear(h, w["attn.c_q.weight"]), width);
  Tensor k = splitHeads(linear(h, w["attn.c_k.weight"]), width);
  Tensor v = splitHeads(linear(h, w["attn.c_v.weight"]), width);
  if (w.has("value")) {
    Tensor gate = 3 * sigmoid(linear(slice(h, -1, 0, ValueGateChannels), w["attn.ve_gate.weight"]));
    v = v + spread(gate, v) * splitHeads(w["value"], width);
  }
  q = rmsNorm(rope(q, cos, sin), NormEps);
  k = rmsNorm(rope(k, cos, sin), NormEps);
  // Upstream multiplies q and k by 1.2 each.
  Tensor mixed = attention(
      q, k, v, {.scale = 1.2 * 1.2 / std::sqrt(width), .window = window, .documents = documents});
  x = x + linear(mixed, w["attn.c_proj.weight"]);

  Tensor hidden = max(linear(rmsNorm(x, NormEps), w["mlp.c_fc.weight"]), 0);
  return x + linear(hidden * hidden, w["mlp.c_proj.weight"]);
}

//===--- Muon ---===//

/// Evens out the rows' norms, runs Polar Express, and restores a semi-orthogonal matrix's norm.
static Tensor orthogonalize(Tensor x) {
  // (a, b, c) of each iteration, from arXiv:2505.16932.
  constexpr std::array<std::array<double, 3>, 5> PolarExpress = {{
      {8.156554524902461, -22.48329292557795, 15.878769915207462},
      {4.042929935166739, -2.808917465908714, 0.5000178451051316},
      {3.8916678022926607, -2.772484153217685, 0.5060648178503393},
      {3.285753657755655, -2.3681294933425376, 0.46449024233003106},
      {2.3465413258596377, -1.7097828382687081, 0.42323551169305323},
  }};
  int64_t rows = x.dim(0), columns = x.dim(1);
  Tensor rowSquares = sum(x * x, 1);
  Tensor typical = sqrt(mean(rowSquares, 0));
  x = x * spread(typical / max(sqrt(rowSquares), 1e-6), x);
  x = x / (1.01 * norm(x) + 1e-6);
  for (auto [a, b, c] : PolarExpress)
    x = quinticStep(x, a, b, c);
  return x * (std::sqrt(std::min(rows, columns)) / max(norm(x), 1e-6));
}

/// NorMuon: divides each line of the longer side by its running RMS, and keeps the matrix's norm.
/// Gives the result and the next running mean of squares.
static std::pair<Tensor, Tensor> equalizeLines(Tensor x, Tensor second) {
  Tensor squares = reshape(mean(x * x, x.dim(0) >= x.dim(1) ? 1 : 0), second.shape());
  second = 0.9 * second + 0.1 * squares;
  Tensor scaled = x * rsqrt(max(second, 1e-10));
  Tensor before = norm(x);
  return {scaled * (before / max(norm(scaled), 1e-10)), second};
}

static Tensors muon(Tensor weight, Tensor gradient, Tensor first, Tensor second,
                    const Scope &settings) {
  Tensor momentum = settings["momentum"];
  first = first + (1 - momentum) * (gradient - first);
  auto [direction, nextSecond] =
      equalizeLines(orthogonalize(gradient + momentum * (first - gradient)), second);
  // Cautious decay: only where the update shrinks the weight too.
  Tensor shrinks = direction * weight >= 0;
  Tensor decay = select(shrinks, settings["decay"] * weight, 0);
  Tensor rate = settings["rate"] * std::sqrt(std::max(1.0, 1.0 * weight.dim(0) / weight.dim(1)));
  return {weight - rate * (direction + decay), first, nextSecond};
}

//===--- Schedules ---===//

/// The share of the warm-down that is still to come: 1 before it begins, and 0 past the last step.
static Tensor warmdownLeft(Step &step) {
  Tensor total = step["total_steps"];
  Tensor exact = step["warmdown_ratio"] * total;
  // 0.65 * 30 is a tie, but the ratio arrives rounded to f32, which must not decide it.
  Tensor halves = round(2 * exact) / 2;
  Tensor miss = abs(exact - halves);
  Tensor steps = round(select(miss <= exact * 0x1p-23, halves, exact));
  Tensor remaining = max(total - step.index, 0);
  Tensor left = min(remaining / max(steps, 1), 1);
  return select(steps > 0, left, 1);
}

/// What every learning rate is multiplied by.
static Tensor rateFactor(Step &step, Tensor left) {
  Tensor warmup = step["warmup_steps"];
  Tensor rising = (step.index + 1) / max(warmup, 1);
  Tensor falling = left + (1 - left) * step["final_lr_frac"];
  return select(step.index < warmup, rising, falling);
}

static Scope muonSettings(Step &step, Tensor left, Tensor factor) {
  Tensor early = 0.85 + step.index * (0.12 / 400), late = 0.9 + 0.07 * left;
  Tensor done = min(step.index / step["total_steps"], 1);
  Tensor wave = (1 + cos(std::numbers::pi * done)) / 2;
  Scope settings;
  settings.add("rate", step["matrix_lr"] * factor);
  settings.add("momentum", select(step.index < 400, early, late));
  settings.add("decay", step["weight_decay"] * wave);
  return settings;
}

//===--- The family ---===//

static std::vector<Key> ownKeys() {
  return {
      Key::integer("sequence_len", 2048, 1, MaxLength),
      Key::integer("vocab_size", 32768, 1, MaxVocabulary),
      Key::integer("n_layer", 12, 1, MaxLayers),
      Key::integer("n_head", 6, 1, MaxWidth),
      Key::integer("n_kv_head", 6, 1, MaxWidth),
      Key::integer("n_embd", 768, SmearChannels, MaxWidth),
      Key::text("window_pattern", "SSSL"),
      Key::integer("total_steps", 5000, 1, MaxSteps).tunable(),
      Key::integer("warmup_steps", 40, 0, MaxSteps).tunable(),
      Key::number("warmdown_ratio", 0.65, 0, 1).tunable(),
      Key::number("final_lr_frac", 0.05, 0, 1).tunable(),
      Key::number("embedding_lr", 0.3).tunable(),
      Key::number("unembedding_lr", 0.008).tunable(),
      Key::number("matrix_lr", 0.02).tunable(),
      Key::number("scalar_lr", 0.5).tunable(),
      Key::number("smear_lr", 0.2).tunable(),
      Key::number("weight_decay", 0.28).tunable(),
  };
}

namespace {

/// The options of upstream's training script.
struct Recipe {
  int64_t depth = 0, headSize = 128, length = 2048;
  std::string pattern = "SSSL";
  std::optional<double> rows, steps;
};

/// Upstream's scaling laws: the depth sets the width, the batch, the steps, the rates and decay.
Overrides scaledPreset(const Config &defaults, const Recipe &recipe) {
  auto headsOf = [&](int64_t layers) { return ceilDiv(64 * layers, recipe.headSize); };
  auto matrixWeights = [&](int64_t layers) {
    int64_t heads = headsOf(layers), width = recipe.headSize * heads;
    int64_t gates = ceilDiv(layers, 2) * heads * ValueGateChannels;
    return 12.0 * layers * width * width + gates + defaults.number("vocab_size") * width;
  };
  double weights = matrixWeights(recipe.depth), growth = weights / matrixWeights(12);
  double tokens = recipe.rows ? *recipe.rows * recipe.length
                              : std::exp2(std::nearbyint(19 + 0.383 * std::log2(growth)));
  double scale = std::sqrt(tokens / 0x1p19);
  int64_t heads = headsOf(recipe.depth);
  Overrides overrides = {{"n_layer", recipe.depth},
                         {"n_embd", recipe.headSize * heads},
                         {"n_head", heads},
                         {"n_kv_head", heads},
                         {"sequence_len", recipe.length},
                         {"window_pattern", recipe.pattern},
                         {"batch_size", tokens / recipe.length},
                         {"total_steps", recipe.steps.value_or(std::floor(12 * weights / tokens))},
                         {"weight_decay", defaults.number("weight_decay") * scale / growth}};
  for (StringRef rate : {"embedding_lr", "unembedding_lr", "matrix_lr", "scalar_lr"})
    overrides.emplace_back(rate, defaults.number(rate) * scale);
  return overrides;
}

class Nanochat final : public Family {
public:
  Nanochat()
      : Family("nanochat", "sequence_len", withCommonKeys(32, withDocumentKeys(ownKeys()))) {}

  std::vector<std::string> presetNames() const override { return {"d<depth>", "runcpu"}; }

  std::optional<Overrides> preset(StringRef name) const override {
    // Upstream's runs/runcpu.sh.
    if (name == "runcpu")
      return scaledPreset(
          Config(*this),
          {.depth = 6, .headSize = 64, .length = 512, .pattern = "L", .rows = 32, .steps = 5000});
    int64_t depth = 0;
    if (!name.consume_front("d") || name.getAsInteger(10, depth))
      return std::nullopt;
    if (depth < 1 || depth > MaxLayers)
      return Overrides{{"n_layer", depth}}; // Refused with that key's range.
    return scaledPreset(Config(*this), {.depth = depth});
  }

  llvm::Error validate(const Config &config) const override {
    StringRef pattern = config.text("window_pattern");
    if (pattern.empty() || pattern.find_first_not_of("SLsl") != StringRef::npos)
      return llvm::createStringError("window_pattern must be made of S and L, like SSSL");
    if (llvm::Error error = checkDocumentKeys(config))
      return error;
    return checkRotaryHeads(config, "n_embd", "n_head", "n_kv_head");
  }

  std::vector<Parameter> parameters(const Config &config) const override {
    int64_t width = config.integer("n_embd"), layers = config.integer("n_layer");
    int64_t keyHeads = config.integer("n_kv_head"), keyWidth = headSize(config) * keyHeads;
    int64_t rows = roundUp(config.integer("vocab_size"), 64);
    double edge = std::sqrt(3.0 / width);
    auto wide = Initializer::uniform(-edge, edge), gate = Initializer::uniform(0, 0.02);
    auto narrow = Initializer::uniform(-0.4 * edge, 0.4 * edge), zero = Initializer::constant(0);

    std::vector<Parameter> all = {
        {"transformer.wte.weight", {rows, width}, Initializer::normal(0.8)},
        {"lm_head.weight", {rows, width}, Initializer::normal(0.001)},
        {"resid_lambdas", {layers}, Initializer::ramp(1.15, 1.05)},
        {"x0_lambdas", {layers}, Initializer::ramp(0.2, 0.05)},
        {"smear_gate.weight", {1, SmearChannels}, gate},
        {"smear_lambda", {1}, zero},
        {"backout_lambda", {1}, Initializer::constant(0.2)}};
    for (int64_t i = 0; i < layers; ++i) {
      std::string index = std::to_string(i), prefix = "transformer.h." + index + ".";
      all.push_back({prefix + "attn.c_q.weight", {width, width}, wide});
      all.push_back({prefix + "attn.c_k.weight", {keyWidth, width}, wide});
      all.push_back({prefix + "attn.c_v.weight", {keyWidth, width}, wide});
      all.push_back({prefix + "attn.c_proj.weight", {width, width}, zero});
      all.push_back({prefix + "mlp.c_fc.weight", {4 * width, width}, narrow});
      all.push_back({prefix + "mlp.c_proj.weight", {width, 4 * width}, zero});
      if (hasValueEmbedding(i, layers)) {
        all.push_back({prefix + "attn.ve_gate.weight", {keyHeads, ValueGateChannels}, gate});
        all.push_back({"value_embeds." + index + ".weight", {rows, keyWidth}, wide});
      }
    }
    return all;
  }

  Tensor logits(const Config &config, const Scope &w, Tensor tokens) const override {
    int64_t layers = config.integer("n_layer"), width = headSize(config);
    Tensors tables = ropeTables(tokens.dim(1), width / 2, 1e5, -1);
    Tensor x = rmsNorm(gather(w["transformer.wte.weight"], tokens), NormEps);
    Tensor gate = sigmoid(linear(slice(x, -1, 0, SmearChannels), w["smear_gate.weight"]));
    Tensor smear = w["smear_lambda"] * gate;
    Scope documents = documentsOf(config, tokens);
    x = x + smear * previousToken(x, documents);

    Tensor first = x, middle = x;
    for (int64_t i = 0; i < layers; ++i) {
      std::string index = std::to_string(i);
      Scope own = w.in("transformer.h." + index);
      own.add("resid_lambda", reshape(slice(w["resid_lambdas"], 0, i, 1), {}));
      own.add("x0_lambda", reshape(slice(w["x0_lambdas"], 0, i, 1), {}));
      if (hasValueEmbedding(i, layers))
        own.add("value", gather(w["value_embeds." + index + ".weight"], tokens));
      x = call("block", block, x, first, tables[0], tables[1], own, documents, width,
               windowOf(config, i));
      if (i == layers / 2)
        middle = x;
    }
    x = rmsNorm(x - reshape(w["backout_lambda"], {}) * middle, NormEps);
    Tensor padded = linear(x, w["lm_head.weight"]);
    return softcap(slice(padded, -1, 0, config.integer("vocab_size")), LogitCap);
  }

  /// Muon for the matrices of the blocks, and AdamW, group by group, for the rest.
  void update(const Config &config, Step &step) const override {
    Tensor left = warmdownLeft(step), factor = rateFactor(step, left);
    auto adamw = [&](StringRef prefix, Tensor peak, double beta1, double beta2, double decay) {
      Tensors constants = {full({}, beta1), full({}, beta2), full({}, 1e-10), full({}, decay)};
      AdamW adam(step, constants[0], constants[1], constants[2]);
      Tensor rate = peak * factor;
      for (const auto &[parameter, gradient] : step.gradients)
        if (StringRef(parameter).starts_with(prefix))
          adam.update(parameter, gradient, rate, constants[3]);
    };
    double byWidth = std::sqrt(768 / config.number("n_embd"));
    adamw("lm_head", step["unembedding_lr"] * byWidth, 0.8, 0.96, 0.01);
    adamw("transformer.wte", step["embedding_lr"] * byWidth, 0.8, 0.995, 0.001);
    adamw("value_embeds", step["embedding_lr"] * (byWidth / 2), 0.8, 0.995, 0.01);
    adamw("resid_lambdas", step["scalar_lr"] / 100, 0.8, 0.95, 0.05);
    adamw("x0_lambdas", step["scalar_lr"], 0.96, 0.95, 0);
    // Upstream has no key for this rate, so its four at 0 must be enough to hold every weight.
    Tensor smearRate = select(step["scalar_lr"] > 0, step["smear_lr"], 0);
    adamw("smear", smearRate, 0.8, 0.95, 0);
    adamw("backout", smearRate, 0.8, 0.95, 0);

    Scope settings = muonSettings(step, left, factor);
    step.report(RateMetric, settings["rate"]);
    for (const auto &[parameter, weight] : step.parameters) {
      if (!parameter.starts_with("transformer.h."))
        continue;
      int64_t rows = weight.dim(0), columns = weight.dim(1);
      Shape lines = rows >= columns ? Shape{rows, 1} : Shape{1, columns};
      Tensor first = step.state("first." + parameter, weight.shape());
      Tensor second = step.state("second." + parameter, lines);
      Tensors next = call("muon", muon, weight, step.gradients[parameter], first, second, settings);
      step.replace(parameter, next[0]);
      step.replace("first." + parameter, next[1]);
      step.replace("second." + parameter, next[2]);
    }
    gradientNorm(step);
  }
};

} // namespace

const Family &nanochatFamily() {
  static const Nanochat family;
  return family;
}

} // namespace nc::trace
