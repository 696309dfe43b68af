// The stand-in for NCCL refuses what NCCL's manual forbids.
#include "test/ptxsim/nccl/Api.h"
#include "test/ptxsim/tests/Fixture.h"

#include <sys/wait.h>

namespace ptxsim::nccl {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class Nccl : public Simulator {
protected:
  void SetUp() override {
    Simulator::SetUp();
    EXPECT_OK(cuStreamCreate(&stream, 1));
    EXPECT_OK(cuCtxSynchronize());
    ASSERT_EQ(ncclGetUniqueId(&id), Result::Success);
  }

  void TearDown() override {
    if (own)
      ncclCommAbort(own);
    if (child > 0)
      waitpid(child, nullptr, 0);
    Simulator::TearDown();
  }

  void joinAlone() { ASSERT_EQ(ncclCommInitRank(&own, 1, id, 0), Result::Success); }

  /// Rank 1 is another process, which does `work` and then closes its communicator.
  void joinWith(const std::function<void()> &work) {
    if ((child = fork()) > 0) {
      ASSERT_EQ(ncclCommInitRank(&own, 2, id, 0), Result::Success);
      return;
    }
    setenv("NCCL_HOSTID", "second", 1);
    ncclCommInitRank(&own, 2, id, 1);
    work();
    ncclCommDestroy(own);
    _exit(0);
  }

  Result sum(uint64_t from, uint64_t to, size_t count) {
    return ncclAllReduce(buffer + 4 * from, buffer + 4 * to, count, Int32, Sum, own, stream);
  }

  std::string lateComplaint() {
    Result result = Result::Success;
    EXPECT_OK(cuStreamSynchronize(stream));
    EXPECT_EQ(ncclCommGetAsyncError(own, &result), Result::Success);
    return result == Result::Success ? "" : ncclGetLastError(own);
  }

  UniqueId id{};
  Communicator *own = nullptr;
  Stream *stream = nullptr;
  pid_t child = 0;
};

TEST_F(Nccl, ACollectiveRunsOnlyWhenItsStreamIsWaitedFor) {
  auto work = [&](uint32_t value) {
    cuMemsetD32Async(buffer, value, 1, stream);
    sum(0, 1, 1);
  };
  joinWith([&] { work(4); });
  work(3);
  EXPECT_THAT(read(2), ElementsAre(0, 0));
  EXPECT_EQ(lateComplaint(), "");
  EXPECT_THAT(read(2), ElementsAre(3, 7));
}

TEST_F(Nccl, RanksMustAgreeOnTheCount) {
  joinWith([&] { sum(0, 8, 3); });
  sum(0, 8, 4);
  EXPECT_THAT(lateComplaint(), HasSubstr("but rank 1 is at ncclAllReduce of 3 elements"));
}

TEST_F(Nccl, RanksMustAgreeOnTheRoot) {
  joinWith([&] { ncclBroadcast(buffer, buffer, 4, Uint8, 1, own, stream); });
  ncclBroadcast(buffer, buffer, 4, Uint8, 0, own, stream);
  EXPECT_THAT(lateComplaint(), HasSubstr("with root 1"));
}

TEST_F(Nccl, NoRankMayLeaveACallOut) {
  joinWith([] {});
  sum(0, 8, 4);
  EXPECT_THAT(lateComplaint(), HasSubstr("but rank 1 is at ncclCommDestroy"));
}

TEST_F(Nccl, ARankThatEndsIsAnError) {
  joinWith([] { _exit(0); });
  sum(0, 8, 4);
  EXPECT_THAT(lateComplaint(), HasSubstr("another rank has ended"));
}

TEST_F(Nccl, BuffersOverlapOnlyInPlace) {
  joinWith([] {});
  EXPECT_EQ(sum(0, 1, 4), Result::InvalidArgument);
  EXPECT_EQ(ncclAllGather(buffer + 16, buffer, 4, Int32, own, stream), Result::InvalidArgument);
  EXPECT_EQ(ncclAllGather(buffer, buffer, 4, Int32, own, stream), Result::Success);
}

TEST_F(Nccl, ArgumentsAreChecked) {
  EXPECT_EQ(ncclCommInitRank(&own, 1, UniqueId{}, 0), Result::InvalidArgument);
  EXPECT_EQ(ncclCommInitRank(&own, 1, id, 1), Result::InvalidArgument);
  EXPECT_EQ(sum(0, 8, 4), Result::InvalidArgument);
  joinAlone();
  EXPECT_EQ(ncclBroadcast(buffer, buffer, 4, Uint8, 1, own, stream), Result::InvalidArgument);
  EXPECT_EQ(ncclBroadcast(buffer, 0, 4, Uint8, 0, own, stream), Result::InvalidArgument);
  EXPECT_EQ(ncclBroadcast(buffer + 1, buffer + 1, 4, Int32, 0, own, stream),
            Result::InvalidArgument);
  EXPECT_EQ(sum(Words - 1, 0, 2), Result::UnhandledCudaError);
  EXPECT_OK(cuCtxSynchronize());
}

TEST_F(Nccl, TheCallsOfAGroupMustBeIndependent) {
  joinAlone();
  EXPECT_EQ(ncclGroupEnd(), Result::InvalidUsage);
  ncclGroupStart();
  sum(0, 8, 4);
  sum(8, 16, 4);
  EXPECT_EQ(ncclGroupEnd(), Result::InvalidUsage);
  EXPECT_THAT(ncclGetLastError(own), HasSubstr("call 1 of a group writes what call 2 uses"));
}

} // namespace
} // namespace ptxsim::nccl
