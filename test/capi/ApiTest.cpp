#include "runtime/capi/ncc.h"
#include "runtime/format/ArtifactFile.h"
#include "runtime/format/Safetensors.h"
#include "test/unit/runtime/Support.h"

#include <thread>

using namespace nc;
using testing::Each;

namespace {

using Row = std::array<float, Width>;

Row rowOf(float value) {
  Row row;
  row.fill(value);
  return row;
}

/// The message, or "" for success.
std::string said(ncc_error *error) {
  std::string message = ncc_error_message(error);
  ncc_error_free(error);
  return message;
}

/// `init` sets w to 1, `step` adds x to w, and `forward` gives y = w * x.
Artifact smallModel() {
  Artifact artifact = testArtifact();
  artifact.config = R"({"rows": 1})";
  TensorInfo weight = row("w", Role::Parameter);
  TensorInfo updated = weight;
  updated.replaces = 0;
  artifact.entries = {
      {"init", {}, {row("w")}, {0, {Launch{Ones, {port(0)}}}}},
      {"step", {weight, row("x")}, {updated}, {0, {Launch{Add, {port(0), port(1), port(2)}}}}},
      {"forward",
       {weight, row("x")},
       {row("y")},
       {0, {Launch{Multiply, {port(0), port(1), port(2)}}}}}};
  return artifact;
}

using Handle = std::unique_ptr<ncc_model, decltype(&ncc_close)>;

Handle openSmallModel() {
  std::string bytes = serializeArtifact(smallModel());
  ncc_model *model = nullptr;
  EXPECT_EQ(said(ncc_open_memory(bytes.data(), bytes.size(), 2, &model)), "");
  return {model, ncc_close};
}

std::span<const float> weightOf(ncc_model *model) {
  void *data = nullptr;
  EXPECT_EQ(said(ncc_argument(model, "forward", "w", &data)), "");
  return {static_cast<float *>(data), data ? size_t{Width} : 0};
}

class CApi : public testing::Test {
protected:
  Handle handle = openSmallModel();
  ncc_model *model = handle.get();
  Row x = rowOf(2);
};

TEST_F(CApi, ListsEntriesAndTensors) {
  ASSERT_EQ(ncc_entry_count(model), 3U);
  EXPECT_EQ(ncc_entry_at(model, 3), nullptr);
  EXPECT_STREQ(ncc_config(model), R"({"rows": 1})");
  const ncc_entry &forward = *ncc_entry_at(model, 2);
  EXPECT_STREQ(forward.name, "forward");
  ASSERT_EQ(forward.argument_count, 2U);
  const ncc_tensor &w = forward.arguments[0];
  EXPECT_STREQ(w.name, "w");
  EXPECT_EQ(std::tuple(w.type, w.role, w.rank, w.shape[0], w.bytes),
            std::tuple(NCC_F32, NCC_PARAMETER, 1U, Width, RowBytes));
  EXPECT_EQ(forward.results[0].role, NCC_INPUT);
  EXPECT_EQ(ncc_entry_at(model, 0)->results[0].role, NCC_PARAMETER);
  EXPECT_EQ(ncc_entry_at(model, 1)->results[0].role, NCC_PARAMETER);
}

TEST_F(CApi, KeepsStateAcrossEntries) {
  EXPECT_EQ(said(ncc_run(model, "init")), "");
  EXPECT_EQ(said(ncc_set(model, "step", "x", x.data(), sizeof x)), "");
  EXPECT_EQ(said(ncc_run(model, "step")), "");
  EXPECT_EQ(said(ncc_run(model, "forward")), "");
  void *y = nullptr;
  ASSERT_EQ(said(ncc_result(model, "forward", "y", &y)), "");
  EXPECT_THAT(std::span(static_cast<float *>(y), Width), Each(6));
}

TEST_F(CApi, UsesBoundMemoryUntilItIsUnbound) {
  Row w = rowOf(10);
  EXPECT_EQ(said(ncc_run(model, "init")), "");
  EXPECT_EQ(said(ncc_bind_argument(model, "step", "w", w.data(), sizeof w)), "");
  EXPECT_EQ(said(ncc_bind_argument(model, "step", "x", x.data(), sizeof x)), "");
  x.fill(5);
  EXPECT_EQ(said(ncc_run(model, "step")), "");
  EXPECT_THAT(w, Each(15));

  EXPECT_EQ(said(ncc_bind_argument(model, "step", "w", nullptr, 0)), "");
  EXPECT_THAT(weightOf(model), Each(1));
  EXPECT_EQ(said(ncc_bind_argument(model, "step", "x", nullptr, 0)), "");
  EXPECT_THAT(said(ncc_run(model, "step")), HasSubstr("needs the argument 'x'"));
}

TEST_F(CApi, RefusesMemoryThatAWriteWouldSpoil) {
  std::array<float, 2 * Width> memory{};
  EXPECT_EQ(said(ncc_bind_argument(model, "forward", "w", memory.data(), RowBytes)), "");
  EXPECT_EQ(said(ncc_bind_argument(model, "forward", "x", &memory[1], RowBytes)), "");
  EXPECT_EQ(said(ncc_run(model, "forward")), "");
  EXPECT_EQ(said(ncc_run(model, "step")), "'w' and 'x' share memory that step writes");
  EXPECT_EQ(said(ncc_bind_result(model, "forward", "y", &memory[Width], RowBytes)), "");
  EXPECT_EQ(said(ncc_run(model, "forward")), "'x' and 'y' share memory that forward writes");
}

TEST_F(CApi, NamesEachMistake) {
  void *data = nullptr;
  EXPECT_THAT(said(ncc_run(model, "walk")), HasSubstr("walk"));
  EXPECT_EQ(said(ncc_run(nullptr, "init")), "model is NULL");
  EXPECT_EQ(said(ncc_run(model, nullptr)), "entry is NULL");
  EXPECT_EQ(said(ncc_set(model, "step", "x", nullptr, sizeof x)), "data is NULL");
  EXPECT_EQ(said(ncc_set(model, "step", "z", x.data(), sizeof x)), "step has no argument 'z'");
  EXPECT_EQ(said(ncc_bind_argument(model, "step", "x", x.data(), 4)),
            "'x' is f32[64], which is 256 bytes, not 4");
  EXPECT_THAT(said(ncc_bind_result(model, "forward", "y", reinterpret_cast<char *>(&x) + 1, 256)),
              HasSubstr("not aligned"));
  EXPECT_EQ(said(ncc_argument(model, "step", "w", &data)), "'w' has no value yet");
  EXPECT_EQ(said(ncc_result(model, "forward", "y", &data)), "'y' has no value yet");
}

TEST_F(CApi, OpensAndLoadsFiles) {
  TemporaryFolder folder;
  std::string path = folder / "file";
  ncc_model *other = model;
  EXPECT_THAT(said(ncc_open(path.c_str(), 0, &other)), HasSubstr(path));
  EXPECT_EQ(other, nullptr);
  std::string bytes = serializeArtifact(smallModel());
  EXPECT_NE(said(ncc_open_memory(bytes.data(), bytes.size() - 1, 0, &other)), "");
  EXPECT_THAT(said(ncc_open_memory(bytes.data(), bytes.size(), -1, &other)), HasSubstr("threads"));

  writeSafetensors(path, {{"w", filled(7)}});
  EXPECT_EQ(said(ncc_load(model, "step", path.c_str())), "");
  EXPECT_THAT(weightOf(model), Each(7));
  EXPECT_THAT(said(ncc_load(model, "init", path.c_str())), HasSubstr("holds no argument of init"));
}

TEST_F(CApi, ModelsOnSeveralThreadsShareNothing) {
  std::vector<std::jthread> threads;
  for (float gain : {1.0F, 2.0F, 3.0F})
    threads.emplace_back([gain] {
      Handle own = openSmallModel();
      Row input = rowOf(gain);
      EXPECT_EQ(said(ncc_run(own.get(), "init")), "");
      EXPECT_EQ(said(ncc_set(own.get(), "step", "x", input.data(), sizeof input)), "");
      for (int step = 0; step < 50; ++step)
        EXPECT_EQ(said(ncc_run(own.get(), "step")), "");
      EXPECT_THAT(weightOf(own.get()), Each(1 + 50 * gain));
    });
}

} // namespace
