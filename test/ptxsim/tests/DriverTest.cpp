#include "test/ptxsim/tests/Fixture.h"

#include <thread>

using namespace ptxsim;
using testing::HasSubstr;

namespace {

constexpr unsigned NonBlocking = 1;
constexpr const char *AddOne = "ld.global.u32 %r0, [%mine]; add.u32 %r0, %r0, 1;";
constexpr const char *Triple = "ld.global.u32 %r0, [%mine]; mul.lo.u32 %r0, %r0, 3;";

Stream *newStream(unsigned flags = NonBlocking) {
  Stream *stream = nullptr;
  EXPECT_OK(cuStreamCreate(&stream, flags));
  return stream;
}

void order(Stream *first, Stream *second) {
  Event *event = nullptr;
  EXPECT_OK(cuEventCreate(&event, 0));
  EXPECT_OK(cuEventRecord(event, first));
  EXPECT_OK(cuStreamWaitEvent(second, event, 0));
  EXPECT_OK(cuEventDestroy_v2(event));
}

void replay(Graph *graph, int times) {
  Graph *executable = nullptr;
  EXPECT_OK(cuGraphInstantiateWithFlags(&executable, graph, 0));
  EXPECT_OK(cuGraphDestroy(graph));
  for (int i = 0; i < times; ++i)
    EXPECT_OK(cuGraphLaunch(executable, nullptr));
}

} // namespace

TEST_F(Simulator, RefusesImagesThatTheDeviceCannotRun) {
  Module *module = nullptr;
  EXPECT_EQ(cuModuleLoadData(&module, "\177ELF"), Status::NoBinaryForGpu);
  EXPECT_EQ(cuModuleLoadData(&module, "prose"), Status::InvalidImage);
  restart("PTXSIM_ARCH", "sm_80");
  char log[100];
  int options[] = {5, 6};
  void *values[] = {log, reinterpret_cast<void *>(sizeof log)};
  EXPECT_EQ(cuModuleLoadDataEx(&module, kernel("").c_str(), 2, options, values),
            Status::InvalidPtx);
  EXPECT_STREQ(log, "PTX for sm_90a does not run on sm_80");
  restart("PTXSIM_DRIVER_VERSION", "12040");
  EXPECT_EQ(cuModuleLoadData(&module, kernel("", "sm_80").c_str()), Status::UnsupportedPtxVersion);
}

TEST_F(Simulator, ChecksLaunches) {
  Function *function = load(kernel(""));
  EXPECT_EQ(launch(function, 1025), Status::InvalidValue);
  EXPECT_EQ(launch(function, 32, 0), Status::InvalidValue);
  EXPECT_EQ(launch(function, 32, 1, nullptr, 45 << 10), Status::InvalidValue);
  EXPECT_EQ(cuFuncSetAttribute(function, 8, 224 << 10), Status::InvalidValue);
  EXPECT_OK(cuFuncSetAttribute(function, 8, 223 << 10));
  EXPECT_OK(launch(function, 32, 1, nullptr, 223 << 10));
  EXPECT_EQ(launch(nullptr), Status::InvalidHandle);
  std::thread([&] { EXPECT_EQ(launch(function), Status::InvalidContext); }).join();
}

TEST_F(Simulator, EachThreadHasAStackOfContexts) {
  auto current = [] {
    Context *context = nullptr;
    EXPECT_OK(cuCtxGetCurrent(&context));
    return context;
  };
  Context *primary = current(), *own = nullptr, *popped = nullptr;
  EXPECT_OK(cuCtxCreate_v2(&own, 0, 0));
  EXPECT_EQ(current(), own);
  EXPECT_EQ(cuMemFree_v2(buffer), Status::InvalidValue);
  std::thread([&] { EXPECT_EQ(cuCtxPopCurrent_v2(&popped), Status::InvalidContext); }).join();
  EXPECT_OK(cuCtxPushCurrent_v2(own));
  EXPECT_OK(cuCtxSetCurrent(primary));
  EXPECT_OK(cuCtxPopCurrent_v2(&popped));
  EXPECT_EQ(popped, primary);
  EXPECT_EQ(current(), own);
  EXPECT_OK(cuCtxDestroy_v2(own));
  EXPECT_EQ(current(), primary);
  EXPECT_EQ(cuCtxPushCurrent_v2(own), Status::InvalidContext);
}

TEST_F(Simulator, AFailedKernelSpoilsTheContext) {
  EXPECT_OK(launch(load(kernel("trap;"))));
  EXPECT_EQ(cuCtxSynchronize(), Status::LaunchFailed);
  EXPECT_EQ(cuMemAlloc_v2(&buffer, 4), Status::LaunchFailed);
}

TEST_F(Simulator, ChecksMemory) {
  restart("PTXSIM_MEMORY_MB", "1");
  uint64_t other = 0;
  EXPECT_EQ(cuMemAlloc_v2(&other, 1 << 20), Status::OutOfMemory);
  EXPECT_EQ(cuMemsetD32_v2(buffer, 0, Words + 1), Status::InvalidValue);
  EXPECT_EQ(cuMemFree_v2(buffer + 4), Status::InvalidValue);
  EXPECT_OK(cuMemFree_v2(buffer));
  EXPECT_EQ(cuMemFree_v2(buffer), Status::InvalidValue);
}

TEST_F(Simulator, ChecksTensorMaps) {
  alignas(64) char map[192];
  auto encode = [&](int offset, uint64_t stride, uint32_t width) {
    uint64_t size[] = {64, 8};
    uint32_t box[] = {width, 8}, steps[] = {1, 1};
    return cuTensorMapEncodeTiled(map + offset, 9, 2, reinterpret_cast<void *>(buffer), size,
                                  &stride, box, steps, 0, 3, 0, 0);
  };
  EXPECT_OK(encode(0, 128, 64));
  EXPECT_EQ(encode(16, 128, 64), Status::InvalidValue);
  EXPECT_EQ(encode(0, 136, 64), Status::InvalidValue);
  EXPECT_EQ(encode(0, 128, 4), Status::InvalidValue);
  EXPECT_EQ(encode(0, 128, 128), Status::InvalidValue);
  EXPECT_THAT(ptxsimLastError(), HasSubstr("longer than the swizzle"));
}

TEST_F(Simulator, PinnedMemoryIsReadLateAndPageableMemoryAtOnce) {
  void *pinned = nullptr;
  EXPECT_OK(cuMemHostAlloc(&pinned, 4, 0));
  uint32_t pageable = 1, &word = *static_cast<uint32_t *>(pinned) = 1;
  EXPECT_OK(cuMemcpyHtoDAsync_v2(buffer, pinned, 4, nullptr));
  EXPECT_OK(cuMemcpyHtoDAsync_v2(buffer + 4, &pageable, 4, nullptr));
  word = pageable = 2;
  EXPECT_EQ(read(2), (std::vector<uint32_t>{2, 1}));
}

TEST_F(Simulator, StreamsAreOrderedOnlyByEventsAndTheDefaultStream) {
  Function *addOne = load(kernel(AddOne));
  Stream *side = newStream();
  EXPECT_OK(cuCtxSynchronize());
  EXPECT_OK(launch(addOne, 32, 1, side));
  EXPECT_EQ(read()[0], 0u);
  order(side, nullptr);
  EXPECT_EQ(read()[0], 1u);
  EXPECT_OK(launch(addOne, 32, 1, newStream(0)));
  EXPECT_EQ(read()[0], 2u);
}

TEST_F(Simulator, ReplaysACaptureThatForksAndJoins) {
  Stream *main = newStream(), *side = newStream();
  Graph *graph = nullptr;
  EXPECT_OK(cuStreamBeginCapture_v2(main, 0));
  EXPECT_OK(launch(load(kernel(AddOne)), 32, 1, main));
  order(main, side);
  EXPECT_OK(launch(load(kernel(Triple)), 32, 1, side));
  order(side, main);
  EXPECT_OK(cuStreamEndCapture(main, &graph));
  replay(graph, 2);
  EXPECT_EQ(read()[0], 12u);
}

TEST_F(Simulator, RefusesBadCaptures) {
  Stream *main = newStream(), *side = newStream();
  Graph *graph = nullptr;
  EXPECT_EQ(cuStreamBeginCapture_v2(nullptr, 0), Status::CaptureUnsupported);
  EXPECT_OK(cuStreamBeginCapture_v2(main, 0));
  EXPECT_EQ(cuStreamSynchronize(main), Status::CaptureUnsupported);
  EXPECT_EQ(cuStreamEndCapture(main, &graph), Status::CaptureInvalidated);
  EXPECT_OK(cuStreamBeginCapture_v2(main, 0));
  order(main, side);
  EXPECT_OK(cuMemsetD8Async(buffer, 0, 4, side));
  EXPECT_EQ(cuStreamEndCapture(main, &graph), Status::CaptureUnjoined);
}

TEST_F(Simulator, AMissingEdgeBetweenKernelNodesShows) {
  for (size_t edges : {1, 0}) {
    Graph *graph = nullptr;
    GraphNode *first = nullptr, *second = nullptr;
    void *parameters[] = {&buffer};
    KernelNodeParams node{load(kernel(AddOne)), {1, 1, 1}, {32, 1, 1}, 0, parameters};
    EXPECT_OK(cuMemsetD32_v2(buffer, 0, Words));
    EXPECT_OK(cuGraphCreate(&graph, 0));
    EXPECT_OK(cuGraphAddKernelNode_v2(&first, graph, nullptr, 0, &node));
    node.function = load(kernel(Triple));
    EXPECT_OK(cuGraphAddKernelNode_v2(&second, graph, &first, edges, &node));
    replay(graph, 1);
    EXPECT_EQ(read()[0], edges ? 3u : 1u);
  }
}
