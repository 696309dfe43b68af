// A fresh simulated device for each test.
#pragma once

#include "test/ptxsim/driver/Api.h"

#include <gmock/gmock.h>

namespace ptxsim {

#define EXPECT_OK(call) EXPECT_EQ(call, Status::Success) << ptxsimLastError()

class Simulator : public testing::Test {
protected:
  static constexpr size_t Words = 1024;

  void SetUp() override { restart("PTXSIM_ARCH", "sm_90a"); }
  void TearDown() override {
    cuDevicePrimaryCtxRelease_v2(0);
    for (const char *name : variables)
      unsetenv(name);
  }

  /// Starts again, with one more variable in the environment.
  void restart(const char *name, const std::string &value) {
    if (!variables.empty())
      cuDevicePrimaryCtxRelease_v2(0);
    variables.push_back(name);
    setenv(name, value.c_str(), 1);
    Context *context = nullptr;
    EXPECT_OK(cuInit(0));
    EXPECT_OK(cuDevicePrimaryCtxRetain(&context, 0));
    EXPECT_OK(cuCtxSetCurrent(context));
    EXPECT_OK(cuMemAlloc_v2(&buffer, 4 * Words));
    EXPECT_OK(cuMemsetD32_v2(buffer, 0, Words));
  }

  /// A kernel `k` whose body starts on line 10. %t is the thread; %g is the buffer, %mine the
  /// thread's word in it, and %s its word in 4 KB of shared memory. %r0 is stored in the buffer
  /// unless the body returns.
  static std::string kernel(const std::string &body, const std::string &target = "sm_90a") {
    return ".version 8.7\n.target " + target + R"(
.address_size 64
.visible .entry k(.param .u64 buffer) {
.reg .pred %p<4>; .reg .b16 %h<4>; .reg .b32 %r<9>, %t, %s; .reg .b64 %d<4>, %g, %mine;
.shared .align 1024 .b8 smem[4096];
mov.u32 %t, %tid.x; mov.u32 %r0, 0;
ld.param.u64 %g, [buffer]; mad.wide.u32 %mine, %t, 4, %g;
mov.u32 %s, smem; mad.lo.u32 %s, %t, 4, %s;
)" + body + "\nst.global.u32 [%mine], %r0;\n}";
  }

  static Function *load(const std::string &ptx) {
    Module *module = nullptr;
    Function *function = nullptr;
    EXPECT_OK(cuModuleLoadData(&module, ptx.c_str()));
    EXPECT_OK(cuModuleGetFunction(&function, module, "k"));
    return function;
  }

  Status launch(Function *function, unsigned threads = 32, unsigned blocks = 1,
                Stream *stream = nullptr, unsigned sharedBytes = 0) {
    void *parameters[] = {&buffer};
    return cuLaunchKernel(function, blocks, 1, 1, threads, 1, 1, sharedBytes, stream, parameters,
                          nullptr);
  }

  std::vector<uint32_t> read(size_t count = 32) const {
    std::vector<uint32_t> words(count);
    EXPECT_OK(cuMemcpyDtoH_v2(words.data(), buffer, 4 * count));
    return words;
  }

  /// What the simulator says against the kernel, or nothing.
  std::string complaint(const std::string &body, unsigned threads = 32, unsigned blocks = 1) {
    restart("PTXSIM_ARCH", "sm_90a");
    Module *module = nullptr;
    Function *function = nullptr;
    bool fine = cuModuleLoadData(&module, kernel(body).c_str()) == Status::Success &&
                cuModuleGetFunction(&function, module, "k") == Status::Success &&
                launch(function, threads, blocks) == Status::Success &&
                cuCtxSynchronize() == Status::Success;
    return fine ? "" : ptxsimLastError();
  }

  std::vector<uint32_t> results(const std::string &body, unsigned threads = 32) {
    EXPECT_EQ(complaint(body, threads), "");
    return read(threads);
  }

  uint64_t buffer = 0;
  std::vector<const char *> variables;
};

} // namespace ptxsim
