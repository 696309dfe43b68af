// Each fault stands beside the kernel that mends it.
#include "test/ptxsim/tests/Fixture.h"

#include <nlohmann/json.hpp>

using namespace ptxsim;
using testing::ContainsRegex;
using testing::HasSubstr;

TEST_F(Simulator, ARaceNamesBothLines) {
  auto exchange = [&](std::string between, std::string distance) {
    return complaint("st.shared.u32 [%s], %t;\n" + between + "\nxor.b32 %s, %s, " + distance +
                         ";\nld.shared.u32 %r0, [%s];",
                     64);
  };
  EXPECT_EQ(exchange("bar.sync 0;", "128"), "");
  EXPECT_EQ(exchange("bar.warp.sync -1;", "4"), "");
  EXPECT_THAT(exchange("", "4"), ContainsRegex("line 13 `ld.*race.*lane 1 at line 10 `st"));
  EXPECT_THAT(exchange("bar.warp.sync -1;", "128"), HasSubstr("nothing has written"));
}

TEST_F(Simulator, AWriteMustFollowEveryReader) {
  std::string start = "st.shared.u32 [%s], %t; bar.sync 0; ld.shared.u32 %r0, [smem];";
  EXPECT_EQ(complaint(start + "bar.sync 0; st.shared.u32 [%s], 0;", 64), "");
  EXPECT_THAT(complaint(start + "bar.warp.sync -1; st.shared.u32 [%s], 0;", 64),
              ContainsRegex("race: writes shared byte 0.*read by warp 1"));
}

TEST_F(Simulator, ABroadcastIsAReadByEachOfItsLanes) {
  std::string first = "setp.eq.u32 %p0, %t, 0; @%p0 st.shared.u32 [smem], 1;";
  std::string all = "ld.shared.u32 %r0, [smem];", sync = "bar.warp.sync -1;";
  std::string again = "@%p0 st.shared.u32 [smem], 2;";
  EXPECT_EQ(complaint(first + sync + all + sync + again), "");
  EXPECT_THAT(complaint(first + all), HasSubstr("race: reads"));
  EXPECT_THAT(complaint(first + sync + all + again), HasSubstr("race: writes"));
}

TEST_F(Simulator, TracksSingleBytes) {
  std::string store = "mov.u32 %r1, smem; add.u32 %r1, %r1, %t; st.shared.u8 [%r1], %t;";
  EXPECT_EQ(complaint(store + "bar.sync 0; ld.shared.u32 %r0, [smem+4];", 8), "");
  EXPECT_THAT(complaint(store + "bar.sync 0; ld.shared.u32 %r0, [smem+4];", 7),
              HasSubstr("nothing has written"));
  EXPECT_EQ(complaint("st.shared.u32 [smem], 5;"), "");
  EXPECT_THAT(complaint("st.shared.u32 [smem], %t;"), HasSubstr("race"));
}

TEST_F(Simulator, NamedBarriersOrderOnlyTheirOwnWarps) {
  auto pass = [&](std::string reader) {
    return complaint(R"(shr.u32 %r1, %t, 5; setp.eq.u32 %p0, %r1, 0; setp.eq.u32 %p1, %r1, 1;
                        @%p0 st.shared.u32 [%s], 1; @%p0 bar.arrive 1, 64; @%p1 bar.sync 1, 64;
                        setp.eq.u32 %p2, %r1, )" +
                         reader + "; @%p2 ld.shared.u32 %r0, [smem];",
                     96);
  };
  EXPECT_EQ(pass("1"), "");
  EXPECT_THAT(pass("2"), HasSubstr("race"));
}

TEST_F(Simulator, CopiesEndGroupByGroup) {
  std::string two = R"(cp.async.ca.shared.global [%s], [%mine], 4; cp.async.commit_group;
                       cp.async.ca.shared.global [%s+128], [%mine], 4; cp.async.commit_group;
                       cp.async.wait_group 1;)";
  EXPECT_EQ(complaint(two + "ld.shared.u32 %r0, [%s];"), "");
  EXPECT_THAT(complaint(two + "ld.shared.u32 %r0, [%s+128];"), HasSubstr("no wait since"));
  EXPECT_THAT(complaint(two + "bar.sync 0; st.shared.u32 [%s+128], 0;"),
              HasSubstr("no wait since"));
}

TEST_F(Simulator, AnMbarrierMustExpectTheBytesThatCome) {
  auto expecting = [&](std::string bytes) {
    std::string copy = "cp.async.bulk.shared::cta.global.mbarrier::complete_tx::bytes ";
    return complaint("mbarrier.init.shared.b64 [smem+512], 1;"
                     "mbarrier.arrive.expect_tx.shared.b64 _, [smem+512], " +
                         bytes + ";" + copy + "[smem], [%g], 64, [smem+512];" + copy +
                         "[smem+64], [%g], 64, [smem+512];"
                         "mbarrier.try_wait.parity.shared.b64 %p0, [smem+512], 0;"
                         "ld.shared.u32 %r0, [smem+64];",
                     1);
  };
  EXPECT_EQ(expecting("128"), "");
  EXPECT_THAT(expecting("64"), HasSubstr("no wait since"));
  EXPECT_THAT(expecting("256"), HasSubstr("deadlock"));
}

TEST_F(Simulator, CopiesCanSignalAnMbarrier) {
  std::string start = R"(setp.eq.u32 %p0, %t, 0; @%p0 mbarrier.init.shared.b64 [smem+512], 64;
                         bar.sync 0; cp.async.ca.shared.global [%s], [%mine], 4;
                         cp.async.mbarrier.arrive.noinc.shared.b64 [smem+512];)";
  std::string poll = "again: mbarrier.test_wait.parity.shared.b64 %p1, [smem+512], 0;"
                     "@!%p1 bra again;";
  EXPECT_EQ(complaint(start + poll + "ld.shared.u32 %r0, [smem+252];", 64), "");
  EXPECT_THAT(complaint(start + "bar.sync 0; ld.shared.u32 %r0, [smem+252];", 64),
              HasSubstr("no wait since"));
}

TEST_F(Simulator, WgmmaHoldsItsOperandsUntilTheWait) {
  auto between = [&](std::string work) {
    return complaint(
        R"(st.shared.u32 [%s], 0; fence.proxy.async; bar.sync 0; wgmma.fence.sync.aligned;
        wgmma.mma_async.sync.aligned.m64n8k16.f32.bf16.bf16 {%r1, %r2, %r3, %r4},
            {%r5, %r6, %r7, %r8}, 0x80040, 0, 1, 1, 0;
        wgmma.commit_group.sync.aligned;)" +
            work + "wgmma.wait_group.sync.aligned 0; add.f32 %r0, %r1, %r2;",
        128);
  };
  EXPECT_EQ(between(""), "");
  EXPECT_THAT(between("bar.sync 0; st.shared.u32 [%s], 1;"), HasSubstr("read by warpgroup 0"));
  EXPECT_THAT(between("neg.f32 %r0, %r1;"), HasSubstr("reads a register"));
  EXPECT_THAT(between("mov.b32 %r0, %r1; neg.f32 %r0, %r0;"), HasSubstr("a register"));
  EXPECT_THAT(between("mov.b32 %r5, 0;"), HasSubstr("writes a register"));
}

TEST_F(Simulator, WarpsCannotTakeMoreRegistersThanWereGivenBack) {
  for (auto [count, status] : {std::pair{"232", Status::Success}, {"240", Status::LaunchFailed}}) {
    std::string ptx = kernel(std::string("setp.lt.u32 %p0, %t, 128;") +
                             "@%p0 setmaxnreg.dec.sync.aligned.u32 40;"
                             "@!%p0 setmaxnreg.inc.sync.aligned.u32 " +
                             count + ";");
    EXPECT_OK(launch(load(ptx.insert(ptx.find('{'), ".maxntid 384 ")), 384));
    EXPECT_EQ(cuCtxSynchronize(), status);
  }
}

TEST_F(Simulator, FindsDeadlockAndDivergence) {
  EXPECT_THAT(complaint("shr.u32 %r1, %t, 5; bar.sync %r1;", 64), HasSubstr("deadlock"));
  EXPECT_THAT(complaint("setp.eq.u32 %p0, %t, 0; @%p0 bar.sync 0;"), HasSubstr("divergence"));
  EXPECT_THAT(complaint("setp.eq.u32 %p0, %t, 0; @%p0 bra a; bar.sync 0; ret; a: bar.sync 0;"),
              HasSubstr("divergence"));
  EXPECT_THAT(complaint("movmatrix.sync.aligned.m8n8.trans.b16 %r0, %t;", 31),
              HasSubstr("divergence"));
  EXPECT_THAT(complaint("shfl.sync.idx.b32 %r0, %t, 0, 31, 1;"), HasSubstr("not in the mask"));
}

TEST_F(Simulator, ATensorMapInGlobalMemoryNeedsItsFence) {
  // Thread 0 loads a box through the map at byte 1024 of the buffer.
  auto loadAfter = [&](const std::string &before, unsigned blocks = 1) -> std::string {
    restart("PTXSIM_ARCH", "sm_90a");
    alignas(64) char map[128];
    uint64_t size[] = {16, 2}, stride = 64;
    uint32_t box[] = {16, 2}, steps[] = {1, 1};
    EXPECT_OK(cuTensorMapEncodeTiled(map, 7, 2, reinterpret_cast<void *>(buffer), size, &stride,
                                     box, steps, 0, 0, 0, 0));
    EXPECT_OK(cuMemcpyHtoDAsync_v2(buffer + 1024, map, sizeof map, nullptr));
    Function *function = load(kernel("add.u64 %d0, %g, 1024; " + before + R"(
        setp.ne.u32 %p0, %t, 0; @%p0 ret;
        mbarrier.init.shared.b64 [smem+2048], 1; fence.proxy.async;
        mbarrier.arrive.expect_tx.shared.b64 _, [smem+2048], 128;
        cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes
            [smem], [%d0, {%r0, %r0}], [smem+2048];
        wait: mbarrier.try_wait.parity.shared.b64 %p1, [smem+2048], 0; @!%p1 bra wait; ret;)"));
    EXPECT_OK(launch(function, 64, blocks));
    return cuCtxSynchronize() == Status::Success ? "" : ptxsimLastError();
  };
  const std::string fence = "fence.proxy.tensormap::generic.acquire.sys [%d0], 128;";
  const std::string byAnotherWarp = "setp.eq.u32 %p0, %t, 32; @%p0 " + fence;
  auto isUnfenced = HasSubstr("with no fence.proxy.tensormap");
  EXPECT_EQ(loadAfter(fence, 2), "");
  EXPECT_EQ(loadAfter(byAnotherWarp + "bar.sync 0;"), "");
  EXPECT_THAT(loadAfter(""), isUnfenced);
  EXPECT_THAT(loadAfter(byAnotherWarp), isUnfenced);
  EXPECT_THAT(loadAfter("setp.eq.u32 %p0, %ctaid.x, 0; @%p0 " + fence, 2), isUnfenced);
  EXPECT_THAT(loadAfter("fence.proxy.tensormap::generic.acquire.sys [%d0+128], 128;"), isUnfenced);
  EXPECT_THAT(loadAfter("fence.proxy.tensormap::generic.acquire.gpu [%d0], 128;"), isUnfenced);
  EXPECT_THAT(loadAfter("fence.proxy.tensormap::generic.release.sys;"), isUnfenced);
}

TEST_F(Simulator, ChecksBoundsAndAlignment) {
  EXPECT_EQ(complaint("ld.global.u32 %r0, [%g+4092];"), "");
  EXPECT_THAT(complaint("ld.global.u32 %r0, [%g+4096];"),
              HasSubstr("at byte 4096 of an allocation of 4096"));
  EXPECT_THAT(complaint("ld.global.u32 %r0, [%g+-4];"), HasSubstr("out of range"));
  EXPECT_THAT(complaint("ld.global.v2.u32 {%r0, %r1}, [%mine];"), HasSubstr("misaligned"));
  EXPECT_THAT(complaint("st.shared.u32 [smem+4096], 0;"), HasSubstr("out of range"));
  EXPECT_THAT(complaint("st.shared.u32 [smem+2], 0;"), HasSubstr("misaligned"));
  EXPECT_THAT(complaint("ld.param.u32 %r0, [buffer+8];"), HasSubstr("out of range"));
  EXPECT_THAT(complaint(".local .b32 x[2]; st.local.u32 [x+8], 0;"), HasSubstr("out of range"));
}

TEST_F(Simulator, BlocksMayShareOnlyReadsAndAtomics) {
  EXPECT_EQ(complaint("ld.global.u32 %r0, [%g+4]; red.global.add.u32 [%g], 1; ret;", 32, 3), "");
  EXPECT_EQ(read()[0], 96u);
  EXPECT_EQ(complaint("mad.wide.u32 %d0, %ctaid.x, 2, %g; st.global.u16 [%d0], 1; ret;", 1, 4), "");
  EXPECT_THAT(complaint("", 32, 2), HasSubstr("written in this launch by block number 0"));
  EXPECT_THAT(complaint("ld.global.u32 %r0, [%g]; setp.eq.u32 %p0, %ctaid.x, 0; @%p0 ret;", 1, 2),
              HasSubstr("read in this launch by block number 0"));
  EXPECT_THAT(complaint("st.global.u32 [%mine], 1; ld.global.nc.u32 %r0, [%mine];"),
              HasSubstr("reads as constant"));
}

TEST_F(Simulator, ASeedChangesTheOrderAndRepeats) {
  auto order = [&](int seed) {
    restart("PTXSIM_SEED", std::to_string(seed));
    return results("atom.global.add.u32 %r0, [%g+4092], 1;", 256);
  };
  EXPECT_EQ(order(1), order(1));
  EXPECT_NE(order(1), order(2));
}

TEST_F(Simulator, CountsByLineAndForTheMainLoop) {
  restart("PTXSIM_COUNTERS", "/dev/null");
  ASSERT_EQ(complaint(R"(mad.lo.u32 %r1, %t, 124, %s; st.shared.u32 [%r1], 0;
        mad.lo.u32 %r1, %t, 12, %s; bar.sync 0; st.shared.v4.u32 [%r1], {0, 0, 0, 0};
        mad.wide.u32 %d0, %t, 8, %g; mov.u32 %r2, 0;
        loop: ld.global.u32 %r3, [%d0+1024];
        fma.rn.f32 %r0, %r3, %r3, %r0; add.u32 %r2, %r2, 1; setp.lt.u32 %p0, %r2, 3; @%p0 bra loop;)"),
            "");
  nlohmann::json counts = nlohmann::json::parse(ptxsimCounters())["kernels"][0];
  EXPECT_EQ(counts["lines"][0]["line"], 10);
  EXPECT_EQ(counts["lines"][0]["bank_conflicts"], 31);
  EXPECT_EQ(counts["lines"][1]["bank_conflicts"], 0);
  EXPECT_EQ(counts["main_loop"]["bank_conflicts"], 0);
  EXPECT_EQ(counts["main_loop"]["global_requests"], 3);
  EXPECT_EQ(counts["main_loop"]["sectors"], 24);
  EXPECT_EQ(counts["main_loop"]["excess_sectors"], 12);
  EXPECT_EQ(counts["total"]["bytes_read"], 384);
  EXPECT_EQ(counts["total"]["bytes_written"], 128);
}
