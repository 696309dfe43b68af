// The CUDA driver, loaded on first use, so that ncc builds and runs without it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>

namespace nc::cuda {

using Result = int;
using Address = uint64_t;
using Context = struct OpaqueContext *;
using Module = struct OpaqueModule *;
using Function = struct OpaqueFunction *;
using Stream = struct OpaqueStream *;
using Event = struct OpaqueEvent *;
using Graph = struct OpaqueGraph *;
using GraphExec = struct OpaqueGraphExec *;

// The values of cuda.h's enumerators.
constexpr Result Success = 0;
constexpr unsigned StreamNonBlocking = 1;
constexpr unsigned EventDisableTiming = 2;
constexpr int CaptureModeThreadLocal = 1;
constexpr int FunctionMaxDynamicSharedBytes = 8;
constexpr int JitErrorLog = 5;
constexpr int JitErrorLogBytes = 6;

/// Throws an `Error` that names the call, unless it succeeded.
void check(Result result, const char *call, const std::string &detail = "");

/// A function of the driver. Calling it throws if it fails.
template <typename... Parameters> struct Call {
  void operator()(Parameters... arguments) const { check(unchecked(arguments...), name); }

  const char *name;
  Result (*unchecked)(Parameters...) = nullptr;
};

/// The symbols are those that cuda.h's macros choose.
struct Driver {
  /// Throws if there is no driver, it is too old, or it sees no GPU.
  static const Driver &get();

  Call<Result, const char **> getErrorName{"cuGetErrorName"};
  Call<Result, const char **> getErrorString{"cuGetErrorString"};
  Call<int *> driverGetVersion{"cuDriverGetVersion"};
  Call<unsigned> init{"cuInit"};
  Call<int *> deviceGetCount{"cuDeviceGetCount"};
  Call<int *, int> deviceGet{"cuDeviceGet"};
  Call<char *, int, int> deviceGetName{"cuDeviceGetName"};
  Call<int *, int, int> deviceGetAttribute{"cuDeviceGetAttribute"};
  Call<size_t *, int> deviceTotalMem{"cuDeviceTotalMem_v2"};
  Call<Context *, int> primaryContextRetain{"cuDevicePrimaryCtxRetain"};
  Call<int> primaryContextRelease{"cuDevicePrimaryCtxRelease_v2"};
  Call<Context> contextPush{"cuCtxPushCurrent_v2"};
  Call<Context *> contextPop{"cuCtxPopCurrent_v2"};

  Call<size_t *, size_t *> memGetInfo{"cuMemGetInfo_v2"};
  Call<Address *, size_t> memAlloc{"cuMemAlloc_v2"};
  Call<Address> memFree{"cuMemFree_v2"};
  Call<void **, size_t, unsigned> memHostAlloc{"cuMemHostAlloc"};
  Call<void *> memFreeHost{"cuMemFreeHost"};
  Call<Address, const void *, size_t, Stream> copyToDevice{"cuMemcpyHtoDAsync_v2"};
  Call<void *, Address, size_t, Stream> copyToHost{"cuMemcpyDtoHAsync_v2"};
  Call<Address, Address, size_t, Stream> copyOnDevice{"cuMemcpyDtoDAsync_v2"};
  Call<Address, unsigned char, size_t, Stream> fill{"cuMemsetD8Async"};

  Call<Module *, const void *, unsigned, int *, void **> moduleLoad{"cuModuleLoadDataEx"};
  Call<Module> moduleUnload{"cuModuleUnload"};
  Call<Function *, Module, const char *> moduleGetFunction{"cuModuleGetFunction"};
  Call<Function, int, int> functionSetAttribute{"cuFuncSetAttribute"};
  /// The grid's and the block's three sizes, and then the bytes of shared memory.
  Call<Function, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, Stream,
       void **, void **>
      launchKernel{"cuLaunchKernel"};

  /// Null in a driver before CUDA 12.
  Call<void *, int, uint32_t, Address, const uint64_t *, const uint64_t *, const uint32_t *,
       const uint32_t *, int, int, int, int>
      encodeTensorMap{"cuTensorMapEncodeTiled"};

  Call<Stream *, unsigned> streamCreate{"cuStreamCreate"};
  Call<Stream> streamDestroy{"cuStreamDestroy_v2"};
  Call<Stream> streamQuery{"cuStreamQuery"};
  Call<Stream> streamSynchronize{"cuStreamSynchronize"};
  Call<Stream, Event, unsigned> streamWaitEvent{"cuStreamWaitEvent"};
  Call<Event *, unsigned> eventCreate{"cuEventCreate"};
  Call<Event> eventDestroy{"cuEventDestroy_v2"};
  Call<Event, Stream> eventRecord{"cuEventRecord"};
  Call<Event> eventSynchronize{"cuEventSynchronize"};
  Call<float *, Event, Event> eventElapsedTime{"cuEventElapsedTime"};

  Call<Stream, int> beginCapture{"cuStreamBeginCapture_v2"};
  Call<Stream, Graph *> endCapture{"cuStreamEndCapture"};
  Call<GraphExec *, Graph, unsigned long long> graphInstantiate{"cuGraphInstantiateWithFlags"};
  Call<GraphExec, Stream> graphLaunch{"cuGraphLaunch"};
  Call<Graph> graphDestroy{"cuGraphDestroy"};
  Call<GraphExec> graphExecDestroy{"cuGraphExecDestroy"};
};

/// Something of the driver's that a call gives back.
template <typename Handle> class Owned {
public:
  Owned() = default;
  Owned(Handle handle, const Call<Handle> &release) : handle(handle), release(&release) {}
  Owned(Owned &&other) noexcept { *this = std::move(other); }
  Owned &operator=(Owned &&other) noexcept {
    std::swap(handle, other.handle);
    std::swap(release, other.release);
    return *this;
  }
  // A release fails only after an earlier fault, which has been reported.
  ~Owned() {
    if (release)
      release->unchecked(handle);
  }

  operator Handle() const { return handle; }

  /// `create` takes a pointer to the handle, and then `arguments`.
  template <typename Create, typename... Arguments>
  static Owned make(const Create &create, const Call<Handle> &release, Arguments... arguments) {
    Handle handle{};
    create(&handle, arguments...);
    return {handle, release};
  }

private:
  Handle handle{};
  const Call<Handle> *release = nullptr;
};

} // namespace nc::cuda
