#include "test/ptxsim/tests/Fixture.h"
#include "test/ptxsim/tests/Operations.h"

#include <cmath>
#include <fstream>
#include <random>

using namespace ptxsim;
using testing::ElementsAre;
using testing::HasSubstr;

TEST_F(Simulator, AgreesWithTheHostOnWhatLlvmEmits) {
  using operations::MaxResults;
  using operations::Word;
  constexpr size_t Threads = 2048;
  const Word edges[] = {0,          1,          ~Word{0},   Word{1} << 63, 0x80000000, 0x7FFFFFFF,
                        0x7F800000, 0xFF800000, 0x3FC00000, 0x40200000,    0x8000,     0x7C00};
  std::mt19937_64 random(1);
  std::vector<Word> inputs(3 * Threads), expected(MaxResults * Threads), got(expected.size());
  for (Word &input : inputs) {
    // Edge cases, floats of like size in every format, and any bits.
    Word moderate = (random() & 0x80FFFFFF83FF83FF) | 0x4000000040004000;
    input = std::array{edges[random() % std::size(edges)], moderate, Word{random()}}[random() % 3];
  }
  for (size_t thread = 0; thread < Threads; ++thread)
    operations::evaluate(&inputs[3 * thread], &expected[MaxResults * thread]);

  uint64_t in = 0, out = 0;
  EXPECT_OK(cuMemAlloc_v2(&in, 8 * inputs.size()));
  EXPECT_OK(cuMemAlloc_v2(&out, 8 * got.size()));
  EXPECT_OK(cuMemcpyHtoD_v2(in, inputs.data(), 8 * inputs.size()));
  for (std::string arch : {"sm_75", "sm_80", "sm_90a"}) {
    std::ifstream file(PTX_FOLDER "/operations-" + arch + ".ptx");
    Function *function = load({std::istreambuf_iterator<char>(file), {}});
    void *parameters[] = {&out, &in};
    EXPECT_OK(cuMemsetD8_v2(out, 0, 8 * got.size()));
    EXPECT_OK(
        cuLaunchKernel(function, Threads / 64, 1, 1, 64, 1, 1, 0, nullptr, parameters, nullptr));
    EXPECT_OK(cuMemcpyDtoH_v2(got.data(), out, 8 * got.size()));
    for (size_t i = 0; i < got.size(); ++i)
      ASSERT_EQ(got[i], expected[i])
          << arch << ", result " << i % MaxResults / 2 << ", Operations.h:" << expected[i & ~1]
          << std::hex << ", of " << inputs[i / MaxResults * 3] << " and "
          << inputs[i / MaxResults * 3 + 1];
  }
}

TEST_F(Simulator, FollowsTheManualWhereCppHasNoWords) {
  const std::pair<const char *, uint32_t> cases[] = {
      {"shl.b32 %r0, 1, 32;", 0},
      {"shr.s32 %r0, -8, 40;", 0xFFFFFFFF},
      {"prmt.b32 %r0, 0x33221180, 0x77665544, 0x7184;", 0x7711FF44},
      {"bfe.s32 %r0, 0x80000000, 28, 8;", 0xFFFFFFF8},
      {"bfi.b32 %r0, 0xFF, 0x10000, 4, 4;", 0x100F0},
      {"lop3.b32 %r0, 0xF0, 0xCC, 0xAA, 0x1E;", 0x1E},
      {"bfind.u32 %r0, 0;", 0xFFFFFFFF},
      {"cvt.rzi.s32.f32 %r0, 0f7F800000;", 0x7FFFFFFF},
      {"cvt.rzi.u32.f32 %r0, 0fBF800000;", 0},
      {"cvt.rni.s32.f32 %r0, 0f7FC00000;", 0},
      {"cvt.sat.u8.s32 %r0, 300;", 255},
      {"cvt.rna.tf32.f32 %r0, 0f3F801000;", 0x3F802000},
      {"cvt.rn.bf16x2.f32 %r0, 0f3F808000, 0f3F818000;", 0x3F803F82},
      {"cvt.rz.f16x2.f32 %r0, 0f7F000000, 0f33800000;", 0x7BFF0001},
      {"cvt.rn.relu.bf16x2.f32 %r0, 0fBF800000, 0f3F800000;", 0x3F80},
      {"cvt.rn.satfinite.e4m3x2.f32 %h0, 0f7FC00000, 0fFF800000; cvt.u32.u16 %r0, %h0;", 0x7FFE},
      {"add.rp.f32 %r0, 0f3F800000, 0f00000001;", 0x3F800001},
      {"add.ftz.f32 %r0, 0f00000001, 0f00000001;", 0},
      {"sub.f32 %r0, 0f7F800000, 0f7F800000;", 0x7FFFFFFF},
      {"max.f32 %r0, 0f7FC00000, 0f3F800000;", 0x3F800000},
      {"fma.rn.bf16x2 %r0, 0x40004040, 0x40404040, 0x3F80BF80;", 0x40E04100},
      {"ex2.approx.ftz.f32 %r0, 0fFF800000;", 0},
      {"ex2.approx.f32 %r0, 0f43000000;", 0x7F800000},
      {"ex2.approx.f32 %r0, 0fC3150000;", 1},
      {"rsqrt.approx.f32 %r0, 0f40800000;", 0x3F000000}};
  for (auto [body, expected] : cases)
    EXPECT_EQ(results(body, 1)[0], expected) << body;
}

TEST_F(Simulator, Exp2IsWithinTwoUnits) {
  auto got = results("cvt.rn.f32.u32 %r1, %t; fma.rn.f32 %r1, %r1, 0f3E000001, 0fC2800000;"
                     "ex2.approx.f32 %r0, %r1;",
                     1024);
  for (unsigned t = 0; t < 1024; ++t) {
    double exact = std::exp2(double{std::fmaf(t, std::bit_cast<float>(0x3E000001), -64)});
    EXPECT_NEAR(got[t], std::bit_cast<uint32_t>(static_cast<float>(exact)), 2) << t;
  }
}

TEST_F(Simulator, TeamsShuffleOnTheirOwnWhileOthersHaveLeft) {
  EXPECT_THAT(results(R"(setp.ge.u32 %p0, %t, 4; @%p0 ret;
                         and.b32 %r1, %t, 2; shl.b32 %r1, 3, %r1;
                         shfl.sync.bfly.b32 %r0, %t, 1, 31, %r1;)",
                      6),
              ElementsAre(1, 0, 3, 2, 0, 0));
}

TEST_F(Simulator, LanesMeetAgainAfterABlockThatLiesOutOfLine) {
  EXPECT_THAT(results(R"(setp.eq.u32 %p0, %t, 1; @%p0 bra cold;
                         join: activemask.b32 %r1; vote.sync.ballot.b32 %r2, %p0, -1;
                         mad.lo.u32 %r0, %r1, 16, %r2; bra end;
                         cold: bra join;
                         end:)",
                      3),
              ElementsAre(0x72, 0x72, 0x72));
}

TEST_F(Simulator, ReducesAcrossAWarpAndABlock) {
  EXPECT_EQ(results("redux.sync.add.u32 %r0, %t, -1;")[7], 496u);
  EXPECT_EQ(results("setp.lt.u32 %p0, %t, 40; bar.red.popc.u32 %r0, 0, %p0;", 96)[95], 40u);
}

TEST_F(Simulator, RefusesWhatItDoesNotKnow) {
  EXPECT_THAT(complaint("frob.u32 %r0, 1;"), HasSubstr("line 10 `frob.u32 %r0, 1;`: unknown inst"));
  EXPECT_THAT(complaint("add.cc.u32 %r0, 1, 2;"), HasSubstr("unknown modifier .cc"));
  EXPECT_THAT(complaint("add.u32 %r0, 1, 2, 3;"), HasSubstr("too many operands"));
  EXPECT_THAT(complaint("add.u32 %r0, 1;"), HasSubstr("too few operands"));
  EXPECT_THAT(complaint("add.u32 %r0, %d0, 1;"), HasSubstr("%d0 has 64 bits, not 32"));
  EXPECT_THAT(complaint("add.u32 %r0, %r9, 1;"), HasSubstr("unknown name '%r9'"));
  EXPECT_THAT(complaint("bra nowhere;"), HasSubstr("unknown label"));
  EXPECT_THAT(complaint("{"), HasSubstr("the text ends inside a kernel"));
  Module *module = nullptr;
  EXPECT_EQ(cuModuleLoadData(&module, kernel("wgmma.fence.sync.aligned;", "sm_90").c_str()),
            Status::InvalidPtx);
  EXPECT_THAT(ptxsimLastError(), HasSubstr("needs the target sm_90a"));
  restart("PTXSIM_ARCH", "sm_100");
  EXPECT_EQ(cuModuleLoadData(&module, kernel("wgmma.fence.sync.aligned;", "sm_100").c_str()),
            Status::InvalidPtx);
  EXPECT_THAT(ptxsimLastError(), HasSubstr("needs the target sm_90a"));
  restart("PTXSIM_ARCH", "sm_90a");
}
