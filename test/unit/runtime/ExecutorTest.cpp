#include "runtime/Profile.h"
#include "runtime/format/ArtifactFile.h"
#include "runtime/support/Random.h"
#include "test/unit/runtime/Support.h"

#include <atomic>
#include <cmath>

static std::atomic<uint64_t> allocations;

// A sanitizer brings its own allocator.
#if !__has_feature(address_sanitizer) && !__has_feature(thread_sanitizer)
void *operator new(size_t bytes) {
  ++allocations;
  return std::malloc(bytes);
}
void operator delete(void *memory) noexcept { std::free(memory); }
void operator delete(void *memory, size_t) noexcept { std::free(memory); }
#endif

namespace nc {
namespace {

HostTensor randomRows() {
  HostTensor x(ElementType::F32, {30, Width});
  Random random(1);
  for (float &value : x.as<float>())
    value = static_cast<float>(random.uniform());
  return x;
}

/// Adds `count` terms as `teams` teams would.
template <typename Term> float sumInTeams(int64_t count, int64_t teams, const Term &term) {
  float total = 0;
  for (int64_t team = 0; team < teams; ++team) {
    float part = 0;
    for (int64_t trip = team * count / teams; trip < (team + 1) * count / teams; ++trip)
      part += term(trip);
    total += part;
  }
  return total;
}

TEST(Executor, NestedTeamsGiveTheSameBitsOnAnyNumberOfThreads) {
  HostTensor x = randomRows();
  for (auto teams : {std::pair(1, 1), {1, 3}, {2, 2}, {4, 1}, {3, 2}, {8, 7}}) {
    Artifact artifact = nestedLoops(teams.first, teams.second);
    const Entry &entry = artifact.entries[0];
    for (int threads : {1, 2, 3, 5, 16}) {
      Session session(artifact,
                      createCpuExecutor(artifact, {.threads = threads, .poisonArena = true}));
      session.set(entry, 0, x.view());
      for (int repeat = 0; repeat < 3; ++repeat) {
        session.run(entry);
        for (int64_t i = 0; i < Width; ++i) {
          auto element = [&](int64_t row) { return x.as<float>()[row * Width + Width - 1 - i]; };
          float expected = sumInTeams(6, teams.first, [&](int64_t outer) {
            return sumInTeams(5, teams.second,
                              [&](int64_t inner) { return element(5 * outer + inner); });
          });
          ASSERT_EQ(session.result(entry, 1).as<float>()[i], expected) << threads << " threads";
          ASSERT_EQ(session.result(entry, 0).as<float>()[17 * Width + i], element(17));
        }
      }
    }
  }
}

TEST(Executor, AStoredLoopLeavesOutTheTripsThatItMay) {
  BufferRef flags{.space = BufferRef::Space::Port, .bytes = 12, .type = ElementType::I32};
  HostTensor live(ElementType::I32, {3});
  std::ranges::copy(std::array{1, 0, 1}, live.as<int32_t>().begin());
  for (bool skippable : {false, true}) {
    Loop loop{.trips = 3, .skippable = skippable};
    loop.ports = {{flags, 4}, {port(1)}, {port(2), 0, 0}};
    loop.body = {0, {Launch{Add, {port(2), port(1), port(2)}}}};
    Artifact artifact = testArtifact();
    artifact.entries = {{"f",
                         {{.name = "live", .type = ElementType::I32, .shape = {3}}, row("x")},
                         {row("total")},
                         {0, {loop}}}};
    NamedTensors results = runEntry(parseArtifact(serializeArtifact(artifact), "f.ncx"), "f",
                                    {{"live", live}, {"x", filled(1)}}, {});
    EXPECT_EQ(results["total"].as<float>()[0], skippable ? 2 : 3);
  }
}

TEST(Executor, AStepAllocatesNothing) {
  Artifact artifact = nestedLoops(2, 2);
  Session session(artifact, createCpuExecutor(artifact, {.threads = 5}));
  session.fill(artifact.entries[0], 0, 1);
  session.run(artifact.entries[0]);
  uint64_t before = allocations;
  session.run(artifact.entries[0]);
  EXPECT_EQ(allocations, before);
}

TEST(Executor, FlushesDenormalsOnlyWhileItRuns) {
  Artifact artifact = testArtifact();
  artifact.entries = {
      {"f", {row("x")}, {row("y")}, {0, {Launch{Multiply, {port(0), port(0), port(1)}}}}}};
  NamedTensors results = runEntry(artifact, "f", {{"x", filled(1e-20F)}}, {.threads = 2});
  EXPECT_EQ(results["y"].bytes, filled(0).bytes);
  volatile float tiny = 1e-20F;
  EXPECT_GT(tiny * tiny, 0);
}

TEST(Executor, PoisonExposesAReadOfUnwrittenMemory) {
  Artifact artifact = testArtifact();
  artifact.entries = {{"f", {}, {row("y")}, {RowBytes, {Launch{Exp, {frame(0), port(0)}}}}}};
  EXPECT_TRUE(std::isnan(runEntry(artifact, "f", {}, {.poisonArena = true})["y"].as<float>()[0]));
}

TEST(Executor, RefusesCodeThatItCannotRun) {
  Artifact artifact = testArtifact();
  artifact.kernels[0].phases[0].symbol = "absent";
  EXPECT_REFUSED(createCpuExecutor(artifact), "lacks the symbol 'absent'");
  artifact.code = "not ELF";
  EXPECT_REFUSED(createCpuExecutor(artifact), "cannot load the model's code");
#if defined(__x86_64__)
  // No processor has both.
  artifact.features = {"+xop", "avx512f"};
  EXPECT_REFUSED(createCpuExecutor(artifact), "this CPU lacks");
#endif
  artifact.triple = "riscv64-unknown-linux-gnu";
  EXPECT_REFUSED(createCpuExecutor(artifact), "compiled for riscv64");
}

TEST(Profile, CountsLaunchesAndWork) {
  Artifact artifact = nestedLoops(2, 1);
  Profile profile;
  runEntry(artifact, "sum", {{"x", randomRows()}}, {.threads = 3, .profile = &profile});
  std::map<std::string, Profile::Row> rows;
  for (const Profile::Row &row : profile.rows())
    rows[row.name] = row;
  EXPECT_EQ(rows["reverse"].launches, 60U);
  EXPECT_EQ(rows["add"].flops, 36 * 64);
  EXPECT_EQ(rows["(zeroing totals)"].launches, 8U);
  EXPECT_EQ(rows["(summing totals)"].launches, 1U);
  EXPECT_EQ(workOf(artifact, artifact.entries[0].body).flops, 36 * 64);
}

/// `init` sets w to ones, and `step` does w *= rate and m += w.
Artifact trainable() {
  Artifact artifact = testArtifact();
  Entry step{"step",
             {row("w", Role::Parameter), row("m", Role::State), row("rate", Role::Hyperparameter)},
             {row("w"), row("m")}};
  step.arguments[2].defaultValue = 2;
  step.results[0].replaces = 0;
  step.results[1].replaces = 1;
  step.body.steps = {Launch{Multiply, {port(0), port(2), port(3)}},
                     Launch{Add, {port(1), port(3), port(4)}}};
  artifact.entries = {{"init", {}, {row("w")}, {0, {Launch{Ones, {port(0)}}}}}, step};
  return artifact;
}

TEST(Session, SharesParametersAndCarriesState) {
  Artifact artifact = trainable();
  const Entry &step = artifact.entries[1];
  Session session(artifact, createCpuExecutor(artifact));
  EXPECT_REFUSED(session.run(step), "step needs the parameter 'w', f32[64], which is missing");
  session.run(artifact.entries[0]);
  session.run(step);
  session.fill(step, 2, 3);
  session.run(step);
  EXPECT_EQ(session.argument(step, 0).as<float>()[5], 6);
  EXPECT_EQ(session.result(step, 1).as<float>()[5], 8);
  EXPECT_EQ(reinterpret_cast<uintptr_t>(session.argument(step, 1).bytes.data()) % 64, 0U);
}

TEST(Session, RefusesWrongArguments) {
  Artifact artifact = testArtifact();
  artifact.entries = {
      {"f", {{.name = "tokens", .type = ElementType::I32, .shape = {2}, .range = {{0, 10}}}}}};
  HostTensor tokens(ElementType::I32, {2});
  tokens.as<int32_t>()[1] = 10;
  EXPECT_REFUSED(runEntry(artifact, "f", {{"tokens", tokens}}),
                 "element 1 of 'tokens' is 10, but must be below 10");
  EXPECT_REFUSED(runEntry(artifact, "f", {{"tokens", filled(1)}}),
                 "is f32[64], but f takes i32[2]");
  EXPECT_REFUSED(runEntry(artifact, "g", {}), "no entry 'g'; it has f");
}

TEST(Session, RefusesAModelTooLargeForMemory) {
  Artifact artifact = trainable();
  artifact.entries[0].body.frameBytes = uint64_t{1} << 46;
  EXPECT_REFUSED(runEntry(artifact, "init", {}), "not enough memory: init needs");
}

/// y = exp(log(mask) + log(x)) * scale
std::string findNan(float mask, float x, float scale) {
  Artifact artifact = testArtifact();
  StepList body{
      4 * RowBytes,
      {Launch{Log, {port(0), frame(0)}, {{"nc.log", {"m.mlir:1:1"}}}},
       Launch{Log, {port(1), frame(1)}, {{"nc.log", {"m.mlir:2:1", "Model.cpp:7:3"}}}},
       Launch{Add, {frame(0), frame(1), frame(2)}}, Launch{Exp, {frame(2), frame(3)}},
       Launch{Multiply, {frame(3), port(2), port(3)}, {{"nc.mul", {"m.mlir:5:1"}, true}}}}};
  artifact.entries = {{"f", {row("mask"), row("x"), row("scale")}, {row("y")}, body}};
  NamedTensors inputs = {{"mask", filled(1)}, {"x", filled(x)}, {"scale", filled(scale)}};
  inputs["mask"].as<float>()[0] = mask;
  return errorOf([&] { runEntry(artifact, "f", inputs, {.findNan = true}); });
}

TEST(NanFinder, LetsAMaskPass) { EXPECT_EQ(findNan(0, 1, 1), "(no error)"); }

TEST(NanFinder, NamesTheOriginBehindAMask) {
  EXPECT_EQ(findNan(0, -1, 1),
            "NaN first appears in kernel log, at nc.log in the forward pass\n"
            "m.mlir:2:1: note: nc.log is here\n"
            "Model.cpp:7:3: note: called from here\n"
            "note: of a fused kernel this is the likeliest op; --disable all fuses none\n"
            "note: result 'y' of f holds NaN");
}

TEST(NanFinder, NamesAnOverflow) {
  EXPECT_THAT(findNan(0, 1e30F, 1e30F),
              HasSubstr("inf first appears in kernel multiply, at nc.mul in the backward pass"));
}

TEST(NanFinder, NamesABadArgument) {
  EXPECT_THAT(findNan(1, 1, NAN), HasSubstr("argument 'scale' already holds NaN"));
}

TEST(NanFinder, FollowsTotalsOutOfTeams) {
  HostTensor x = filled(0, {30, Width});
  x.as<float>()[28 * Width] = x.as<float>()[29 * Width] = 3e38F;
  EXPECT_REFUSED(runEntry(nestedLoops(3, 2), "sum", {{"x", x}}, {.threads = 4, .findNan = true}),
                 "m.mlir:9:3: note: nc.add is here");
}

} // namespace
} // namespace nc
