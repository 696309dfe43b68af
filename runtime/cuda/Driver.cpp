#include "runtime/cuda/Driver.h"

#include "runtime/cuda/Device.h"
#include "runtime/ranks/Launcher.h"
#include "runtime/support/Error.h"

#include <dlfcn.h>
#include <fmt/core.h>

namespace nc::cuda {
namespace {

constexpr Result OutOfMemory = 2;
constexpr Result StubLibrary = 34;
constexpr Result NoDevice = 100;
constexpr Result UnsupportedPtxVersion = 222;
constexpr int CapabilityMajor = 75;
constexpr int CapabilityMinor = 76;
constexpr int MaxSharedBytesOptIn = 97;
/// The first with cuGraphInstantiateWithFlags.
constexpr int OldestDriver = 11040;

/// Filled in by `load`, which checks calls before it is done.
Driver loaded;

template <typename... Calls> void find(void *library, Calls &...calls) {
  auto one = [&](auto &call) {
    call.unchecked = reinterpret_cast<decltype(call.unchecked)>(dlsym(library, call.name));
    if (!call.unchecked)
      throw Error(fmt::format("the NVIDIA driver lacks {}; update it", call.name));
  };
  (one(calls), ...);
}

const Driver &load() {
  void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (!library)
    throw Error(fmt::format("no NVIDIA driver was found ({})", dlerror()));
  Driver &d = loaded;
  find(library, d.getErrorName, d.getErrorString, d.driverGetVersion, d.init);
  int version = 0;
  d.driverGetVersion(&version);
  if (version < OldestDriver)
    throw Error(fmt::format("the NVIDIA driver is for CUDA {}.{}, and ncc needs 11.4 or later",
                            version / 1000, version % 1000 / 10));
  find(library, d.deviceGetCount, d.deviceGet, d.deviceGetName, d.deviceGetAttribute,
       d.deviceTotalMem, d.primaryContextRetain, d.primaryContextRelease, d.contextPush,
       d.contextPop, d.memGetInfo, d.memAlloc, d.memFree, d.memHostAlloc, d.memFreeHost,
       d.copyToDevice, d.copyToHost, d.copyOnDevice, d.fill, d.moduleLoad, d.moduleUnload,
       d.moduleGetFunction, d.functionSetAttribute, d.launchKernel, d.streamCreate, d.streamDestroy,
       d.streamQuery, d.streamSynchronize, d.streamWaitEvent, d.eventCreate, d.eventDestroy,
       d.eventRecord, d.eventSynchronize, d.eventElapsedTime, d.beginCapture, d.endCapture,
       d.graphInstantiate, d.graphLaunch, d.graphDestroy, d.graphExecDestroy);
  if (version >= 12000)
    find(library, d.encodeTensorMap);
  d.init(0);
  return d;
}

} // namespace

void check(Result result, const char *call, const std::string &detail) {
  if (result == Success)
    return;
  if (result == NoDevice)
    throw Error("the NVIDIA driver sees no GPU; check nvidia-smi and CUDA_VISIBLE_DEVICES");
  if (result == StubLibrary)
    throw Error("libcuda.so.1 is the toolkit's stub, not the NVIDIA driver; check LD_LIBRARY_PATH");
  if (result == UnsupportedPtxVersion)
    throw Error("the NVIDIA driver is too old for this code; update it, or use --arch sm_80");
  const char *name = nullptr;
  const char *meaning = nullptr;
  loaded.getErrorName.unchecked(result, &name);
  loaded.getErrorString.unchecked(result, &meaning);
  throw Error(fmt::format(
      "{} failed with {}: {}{}{}", call, name ? name : std::to_string(result),
      meaning ? meaning : "an unknown error", detail.empty() ? "" : ": " + detail,
      result == OutOfMemory ? "; try a smaller micro_batch_size, batch_size or model" : ""));
}

const Driver &Driver::get() {
  static const Driver &driver = load();
  return driver;
}

Device Device::first() {
  const Driver &driver = Driver::get();
  Device device;
  int count = 0;
  driver.deviceGetCount(&count);
  // A scheduler may show each rank only its own GPU. NCCL refuses ranks that really share one.
  Launcher launcher = Launcher::fromEnvironment();
  if (count > 1 && launcher.localRank >= count)
    throw Error(fmt::format("this host has {} ranks, but {} GPUs", launcher.localRanks, count));
  driver.deviceGet(&device.handle, count > 1 ? launcher.localRank : 0);
  char name[256] = {};
  driver.deviceGetName(name, sizeof name - 1, device.handle);
  device.name = name;
  auto attribute = [&](int which) {
    int value = 0;
    driver.deviceGetAttribute(&value, which, device.handle);
    return value;
  };
  device.capability = 10 * attribute(CapabilityMajor) + attribute(CapabilityMinor);
  device.sharedBytes = attribute(MaxSharedBytesOptIn);
  driver.deviceTotalMem(&device.memoryBytes, device.handle);
  driver.driverGetVersion(&device.driverVersion);
  return device;
}

std::optional<std::string> whyNotRunnable(const Artifact &artifact) {
  Device device;
  try {
    device = Device::first();
  } catch (const Error &error) {
    return error.what();
  }
  int wanted = artifact.arch.starts_with("sm_") ? std::atoi(artifact.arch.c_str() + 3) : 0;
  // Code for a name that ends in `a` runs on that one architecture, and other code on later ones.
  if (artifact.arch.ends_with('a') ? device.capability != wanted : device.capability < wanted)
    return fmt::format("it is compiled for {}, and the GPU, {}, is sm_{}", artifact.arch,
                       device.name, device.capability);
  for (const Kernel &kernel : artifact.kernels)
    for (const KernelPhase &phase : kernel.phases)
      if (std::cmp_greater(phase.sharedBytes, device.sharedBytes))
        return fmt::format("it is compiled for {} and needs {} bytes of shared memory, but the "
                           "GPU, {}, is sm_{} and has {}",
                           artifact.arch, phase.sharedBytes, device.name, device.capability,
                           device.sharedBytes);
  return std::nullopt;
}

} // namespace nc::cuda
