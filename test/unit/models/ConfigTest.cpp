#include "models/Family.h"

#include <gmock/gmock.h>

using llvm::cantFail;
using testing::HasSubstr;

namespace nc {
namespace {

std::string errorOfJson(llvm::StringRef text) {
  return toString(Config::fromJson(text).takeError());
}

std::string errorOfSetting(llvm::StringRef preset, llvm::StringRef assignment) {
  Config config = cantFail(Config::fromPreset(preset));
  llvm::Error error = config.set(assignment);
  return error ? toString(std::move(error)) : toString(config.validate());
}

int64_t parametersOf(const Config &config) {
  int64_t total = 0;
  for (const trace::Parameter &parameter : config.family().parameters(config))
    total += product(parameter.shape);
  return total;
}

TEST(Presets, HaveThePublishedSizes) {
  EXPECT_EQ(parametersOf(cantFail(Config::fromPreset("nano"))), 885'768);
  EXPECT_EQ(parametersOf(cantFail(Config::fromPreset("gpt2"))), 124'439'808);
}

TEST(Presets, FollowUpstreamsScalingLaws) {
  struct Row {
    const char *name;
    int64_t parameters, tokens, steps;
    double decay;
  };
  for (Row row :
       {Row{"d4", 36'700'242, 262'144, 528, 1.88990}, Row{"d12", 286'261'730, 524'288, 2520, 0.28},
        Row{"d20", 896'533'746, 1'048'576, 4980, 0.10019}}) {
    SCOPED_TRACE(row.name);
    Config config = cantFail(Config::fromPreset(row.name));
    EXPECT_EQ(parametersOf(config), row.parameters);
    EXPECT_EQ(config.integer("batch_size") * config.integer("sequence_len"), row.tokens);
    EXPECT_EQ(config.integer("total_steps"), row.steps);
    EXPECT_NEAR(config.number("weight_decay"), row.decay, 1e-5);
    EXPECT_DOUBLE_EQ(config.number("matrix_lr"), 0.02 * std::sqrt(row.tokens / 524288.0));
  }
}

TEST(Presets, SurviveJsonAndAttributes) {
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  for (const char *name : {"nano", "xlarge", "d1", "d20", "gpt2-tiny"}) {
    Config config = cantFail(Config::fromPreset(name));
    EXPECT_EQ(cantFail(Config::fromJson(config.toJson())).toJson(), config.toJson());
    EXPECT_EQ(cantFail(Config::fromAttribute(config.toAttribute(context))).toJson(),
              config.toJson());
  }
}

TEST(Presets, UnknownOnesAreRefused) {
  EXPECT_FALSE(isPreset("d12.json"));
  EXPECT_THAT(toString(Config::fromPreset("nanno").takeError()), HasSubstr("are nano, small"));
  EXPECT_THAT(toString(Config::fromPreset("d0").takeError()), HasSubstr("at least 1"));
}

TEST(Config, ReadsFilesAsEditorsSaveThem) {
  std::string clean = R"({"model": "nanochat", "n_layer": 3, "total_steps": 1e3})";
  std::string expected = cantFail(Config::fromJson(clean)).toJson();
  EXPECT_THAT(expected, HasSubstr("\"total_steps\": 1000,"));
  EXPECT_EQ(cantFail(Config::fromJson("\r\n" + clean + "\r\n")).toJson(), expected);
}

TEST(Config, RefusesBrokenFiles) {
  EXPECT_THAT(errorOfJson(" \n"), HasSubstr("empty"));
  EXPECT_THAT(errorOfJson("{\n\"model\": \"gpt2\",\n"), HasSubstr("invalid JSON on line 3"));
  EXPECT_THAT(errorOfJson("[1]"), HasSubstr("must be a JSON object"));
  EXPECT_THAT(errorOfJson(std::string(60'000, '[')), HasSubstr("nests"));
  EXPECT_THAT(errorOfJson(std::string(70'000, ' ')), HasSubstr("at most 65536 bytes"));
  EXPECT_THAT(errorOfJson("{}"), HasSubstr("'model' is missing"));
  EXPECT_THAT(errorOfJson(R"({"model": "llama"})"), HasSubstr("nanochat or gpt2, not"));
  EXPECT_THAT(errorOfJson(R"({"model": "gpt2", "n_layer": [2]})"), HasSubstr("must be flat"));
  EXPECT_EQ(errorOfJson(R"({"model": "gpt2", "n_layer": "2"})"),
            "n_layer must be a whole number, not the text '2'");
}

TEST(Config, SuggestsTheNearestKey) {
  EXPECT_EQ(errorOfSetting("nano", "n_layer=2"),
            "nanochat-jax has no key 'n_layer'; did you mean 'n_layers'?");
  EXPECT_THAT(errorOfSetting("d4", "warmup=2"), HasSubstr("'warmup_steps'?"));
}

TEST(Config, ChecksTypesAndRanges) {
  EXPECT_EQ(errorOfSetting("nano", "logit_softcap=null"), "");
  EXPECT_EQ(errorOfSetting("nano", "use_smear=false"), "");
  EXPECT_EQ(errorOfSetting("nano", "d_model"), "expected KEY=VALUE, not 'd_model'");
  EXPECT_EQ(errorOfSetting("nano", "d_model=null"), "d_model must be a whole number, not null");
  EXPECT_EQ(errorOfSetting("nano", "d_model=1.5"), "d_model must be a whole number, not 1.5");
  EXPECT_EQ(errorOfSetting("nano", "batch_size=0"), "batch_size must be at least 1, not 0");
  EXPECT_EQ(errorOfSetting("nano", "use_smear=1"), "use_smear must be true or false, not 1");
  EXPECT_EQ(errorOfSetting("nano", "beta2=1"), "beta2 must be below 1, not 1");
  EXPECT_EQ(errorOfSetting("nano", "grad_clip_norm=0"), "grad_clip_norm must be above 0, not 0");
  EXPECT_THAT(errorOfSetting("nano", "learning_rate=nan"), HasSubstr("must be a number"));
  EXPECT_THAT(errorOfSetting("nano", "learning_rate=inf"), HasSubstr("must be at most"));
  EXPECT_THAT(errorOfSetting("nano", "optimizer=sgd"), HasSubstr("must be muon or adamw"));
  EXPECT_THAT(errorOfSetting("nano", "model=gpt2"), HasSubstr("cannot be changed"));
}

TEST(Config, ChecksKeysAgainstEachOther) {
  EXPECT_EQ(errorOfSetting("nano", "n_kv_heads=3"),
            "n_heads (4) must be a multiple of n_kv_heads (3)");
  EXPECT_THAT(errorOfSetting("nano", "d_model=130"), HasSubstr("multiple of n_heads"));
  EXPECT_THAT(errorOfSetting("nano", "d_model=20"), HasSubstr("RoPE needs an even one"));
  EXPECT_THAT(errorOfSetting("d4", "window_pattern=SML"), HasSubstr("made of S and L"));
}

TEST(Config, KnowsHowLateAKeyCanBeSet) {
  Config config = cantFail(Config::fromPreset("nano"));
  EXPECT_EQ(cantFail(config.classOf("optimizer")), KeyClass::Architecture);
  EXPECT_EQ(cantFail(config.classOf("dtype")), KeyClass::Compile);
  EXPECT_EQ(cantFail(config.classOf("total_steps")), KeyClass::Hyperparameter);
}

} // namespace
} // namespace nc
