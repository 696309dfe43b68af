// What the reference vectors do not reach: initial values, late steps and degenerate batches.
#include "dialect/Attributes.h"
#include "dialect/interpreter/Interpreter.h"
#include "dialect/ir/Verify.h"
#include "models/Family.h"

#include <gmock/gmock.h>

#include <numeric>

using namespace mlir;
using llvm::cantFail;
using testing::DoubleNear;
using testing::Each;
using testing::HasSubstr;

namespace nc {
namespace {

using Named = std::map<std::string, Elements>;
using Settings = std::vector<std::string>;

class Entries : public testing::Test {
protected:
  static Config configOf(StringRef preset, const Settings &settings = {}) {
    Config config = cantFail(Config::fromPreset(preset));
    for (const std::string &assignment : settings)
      cantFail(config.set(assignment));
    return config;
  }

  static Config tinyNanochat(Settings settings = {}) {
    settings.insert(settings.begin(), {"n_embd=24", "n_head=2", "n_kv_head=1", "vocab_size=65",
                                       "sequence_len=2", "batch_size=1"});
    return configOf("d1", settings);
  }

  /// Arguments take one number from `fills`, or else their default or zero. All gradients are
  /// `gradient`.
  Named run(const Config &config, const std::string &entry,
            const std::map<std::string, double> &fills = {}, double gradient = 0) {
    OwningOpRef<ModuleOp> module = cantFail(traceModel(context, config, {entry}));
    auto function = module->lookupSymbol<func::FuncOp>(entry);
    std::vector<Elements> arguments;
    for (BlockArgument argument : function.getArguments()) {
      double fill = 0;
      Attribute initial = function.getArgAttr(argument.getArgNumber(), attr::Default);
      if (auto given = fills.find(argumentName(function, argument.getArgNumber()));
          given != fills.end())
        fill = given->second;
      else if (auto number = dyn_cast_if_present<FloatAttr>(initial))
        fill = static_cast<float>(number.getValueAsDouble());
      else if (initial)
        fill = static_cast<double>(cast<IntegerAttr>(initial).getInt());
      arguments.emplace_back(sizeOf(argument), fill);
    }
    InterpreterOptions options;
    options.gradient = [&](GradOp op, const std::vector<Elements> &) {
      std::vector<Elements> outputs;
      for (Value output : op.getOutputs())
        outputs.emplace_back(sizeOf(output), gradient);
      return outputs;
    };
    Named results;
    for (auto [index, elements] : llvm::enumerate(interpret(function, arguments, options)))
      results[resultName(function, index)] = elements;
    return results;
  }

  /// The factor on nanochat's rates at `step`, read off a scalar that AdamW moves from zero.
  double nanochatFactor(const Settings &settings, double step) {
    double moved =
        run(tinyNanochat(settings), "train_step", {{"step", step}}, 1)["smear_lambda"][0];
    double first = 0.2 / (1 - std::pow(0.8, step + 1));
    double second = 0.05 / (1 - std::pow(0.95, step + 1));
    return -moved / (0.2 * first / std::sqrt(second));
  }

  MLIRContext context{MLIRContext::Threading::DISABLED};
};

double meanProduct(const Elements &a, const Elements &b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0) / a.size();
}

/// The bounds are about five standard errors for the 16,384 draws or more of these tests.
void expectMoments(const Elements &draws, double deviation, double kurtosis) {
  Elements squares;
  for (double draw : draws)
    squares.push_back(draw * draw);
  double variance = meanProduct(draws, draws);
  EXPECT_NEAR(meanProduct(draws, Elements(draws.size(), 1)) / deviation, 0, 0.04);
  EXPECT_NEAR(std::sqrt(variance) / deviation, 1, 0.03);
  EXPECT_NEAR(meanProduct(squares, squares) / (variance * variance), kurtosis, 0.2);
}

constexpr double NormalKurtosis = 3, UniformKurtosis = 1.8, TruncatedKurtosis = 2.3655;

TEST_F(Entries, NanochatJaxStartsAsUpstreamDoes) {
  Named drawn = run(configOf("nano", {"n_layers=2", "d_ff=192", "vocab_size=128"}), "init");
  double unit = 1 / std::sqrt(128);
  expectMoments(drawn["embed.embed.embedding"], unit, NormalKurtosis);
  expectMoments(drawn["value_embed.table"], 1e-4, NormalKurtosis);
  expectMoments(drawn["layers.0.attention.out_proj.kernel"], unit / std::sqrt(2),
                TruncatedKurtosis);
  expectMoments(drawn["layers.1.ffn.down_proj.kernel"], 0.5 / std::sqrt(192), TruncatedKurtosis);
  const Elements &q = drawn["layers.0.attention.q_proj.kernel"];
  expectMoments(q, unit, TruncatedKurtosis);
  EXPECT_NEAR(std::ranges::max(q) / unit * 0.87962566, 1.997, 0.003);
  EXPECT_NEAR(meanProduct(q, drawn["layers.0.attention.k_proj.kernel"]) * 128, 0, 0.04);
  EXPECT_THAT(drawn["layers.1.smear.raw_alpha"], Each(-10));
  EXPECT_THAT(drawn["layers.1.alpha_ffn"], Each(1));
}

TEST_F(Entries, NanochatStartsAsUpstreamDoes) {
  Named drawn = run(configOf("d2", {"vocab_size=128"}), "init");
  double unit = 1 / std::sqrt(128);
  expectMoments(drawn["transformer.wte.weight"], 0.8, NormalKurtosis);
  expectMoments(drawn["lm_head.weight"], 0.001, NormalKurtosis);
  expectMoments(drawn["value_embeds.1.weight"], unit, UniformKurtosis);
  expectMoments(drawn["transformer.h.0.mlp.c_fc.weight"], 0.4 * unit, UniformKurtosis);
  EXPECT_THAT(drawn["transformer.h.0.attn.c_proj.weight"], Each(0));
  EXPECT_THAT(drawn["smear_gate.weight"], Each(DoubleNear(0.01, 0.01)));
  EXPECT_THAT(drawn["x0_lambdas"], testing::Pointwise(DoubleNear(1e-7), {0.2, 0.05}));
  EXPECT_THAT(drawn["resid_lambdas"], testing::Pointwise(DoubleNear(1e-7), {1.15, 1.05}));
}

TEST_F(Entries, TheSeedDecidesTheDraws) {
  auto draw = [&](double seed) {
    return run(tinyNanochat(), "init", {{"seed", seed}})["lm_head.weight"];
  };
  EXPECT_EQ(draw(1), draw(1));
  EXPECT_NE(draw(1), draw(2));
}

TEST_F(Entries, LossCountsOnlyRealClassesAndTargets) {
  EXPECT_NEAR(run(tinyNanochat(), "loss")["loss"][0], std::log(65), 1e-6);
  Named ignored = run(tinyNanochat(), "loss", {{"targets", -100}});
  EXPECT_EQ(ignored["loss"][0], 0);
  EXPECT_THAT(ignored["token_losses"], Each(0));
}

TEST_F(Entries, MuonMovesNothingWithoutAGradient) {
  Config nano = configOf("nano", {"d_model=8", "n_layers=1", "vocab_size=5", "batch_size=1"});
  for (const Config &config : {nano, tinyNanochat()})
    for (const auto &[name, elements] : run(config, "train_step"))
      if (name != "metric.learning_rate")
        EXPECT_THAT(elements, Each(name == "step" ? 1 : 0)) << name;
}

TEST_F(Entries, NanochatWarmsUpHoldsAndWarmsDown) {
  Settings settings = {"total_steps=1000", "warmup_steps=40"};
  EXPECT_NEAR(nanochatFactor(settings, 0), 1.0 / 40, 1e-6);
  EXPECT_NEAR(nanochatFactor(settings, 200), 1, 1e-6);
  EXPECT_NEAR(nanochatFactor(settings, 870), 0.2 + 0.8 * 0.05, 1e-6);
  EXPECT_NEAR(nanochatFactor(settings, 5000), 0.05, 1e-6);
  EXPECT_NEAR(nanochatFactor({"warmdown_ratio=0", "total_steps=100"}, 99), 1, 1e-6);
  Named after = run(tinyNanochat(settings), "train_step", {{"step", 870}}, 1);
  EXPECT_NEAR(1 - after["first.transformer.h.0.attn.c_q.weight"][0], 0.9 + 0.07 * 0.2, 1e-6);
}

TEST_F(Entries, TheWarmdownRoundsTiesToEven) {
  for (auto [total, warmdown] : {std::pair{10, 6}, {30, 20}, {50, 32}, {70, 46}}) {
    Settings settings = {"warmup_steps=0", "final_lr_frac=0",
                         "total_steps=" + std::to_string(total)};
    EXPECT_NEAR(nanochatFactor(settings, total - 1), 1.0 / warmdown, 1e-6) << total;
  }
}

TEST_F(Entries, TheCosineScheduleEndsAtItsFloor) {
  Config config = configOf("nano", {"d_model=8", "n_layers=1", "vocab_size=5", "batch_size=1",
                                    "warmup_steps=100", "total_steps=400", "learning_rate=1",
                                    "muon_weight_decay=1"});
  for (auto [step, rate] : {std::pair{0, 0.0}, {25, 0.25}, {100, 1}, {200, 0.775}, {900, 0.1}}) {
    Named after = run(config, "train_step", {{"step", step}, {"layers.0.alpha_ffn", 1}});
    EXPECT_NEAR(1 - after["layers.0.alpha_ffn"][0], rate, 1e-6) << step;
  }
}

TEST_F(Entries, DepthAddsNoFunctions) {
  auto functions = [&](const char *preset, const std::string &depth) {
    auto module = cantFail(traceModel(context, configOf(preset, {depth})));
    return module->getBody()->getOperations().size();
  };
  EXPECT_EQ(functions("small", "n_layers=2"), functions("small", "n_layers=32"));
  EXPECT_EQ(functions("d4", "n_layer=8"), functions("d4", "n_layer=16"));
}

TEST_F(Entries, EveryPresetTraces) {
  for (const std::string &name : presetNames())
    EXPECT_EQ(
        toString(traceModel(context, configOf(name == "d<depth>" ? "d20" : name)).takeError()), "");
}

TEST_F(Entries, OnlyThoseAskedForAreTraced) {
  auto module = cantFail(traceModel(context, configOf("nano"), {"forward"}));
  for (auto function : module->getOps<func::FuncOp>())
    EXPECT_EQ(function.isPublic(), function.getName() == "forward");
  EXPECT_THAT(toString(traceModel(context, configOf("nano"), {"train"}).takeError()),
              HasSubstr("the entries are init, forward"));
}

} // namespace
} // namespace nc
