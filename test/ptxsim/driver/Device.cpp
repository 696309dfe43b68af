// Start-up, the device, its contexts, and errors.
#include "test/ptxsim/driver/Context.h"
#include "test/ptxsim/machine/Counters.h"

#include <charconv>
#include <fstream>
#include <list>
#include <mutex>

namespace ptxsim {
namespace {

constexpr uint64_t Gb = uint64_t{1} << 30;
/// After the T4, A100, A10, L40S and H100.
constexpr Device Devices[] = {{75, 40, 64, 1024, 15 * Gb},   {80, 108, 163, 2048, 80 * Gb},
                              {86, 72, 99, 1536, 22 * Gb},   {89, 142, 99, 1536, 44 * Gb},
                              {90, 132, 227, 2048, 80 * Gb}, {100, 148, 227, 2048, 128 * Gb},
                              {120, 170, 99, 1536, 31 * Gb}};

std::string_view environment(const char *name) {
  const char *value = std::getenv(name);
  return value ? value : "";
}

uint64_t numberSetting(const char *name, uint64_t value, uint64_t least = 0) {
  std::string_view text = environment(name);
  auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (!text.empty() && (error != std::errc() || end != text.data() + text.size() || value < least))
    fail(Status::InvalidValue, "{} is '{}', not a whole number from {}", name, text, least);
  return value;
}

unsigned driverVersion() { return numberSetting("PTXSIM_DRIVER_VERSION", 13000); }

Settings readSettings() {
  Settings settings;
  std::string_view arch = environment("PTXSIM_ARCH");
  arch = arch.empty() ? "sm_80" : arch == "sm_90a" ? "sm_90" : arch;
  for (const Device &device : Devices)
    if (arch == fmt::format("sm_{}", device.capability))
      settings.device = device;
  Device &device = settings.device;
  if (!device.capability)
    fail(Status::NoDevice,
         "PTXSIM_ARCH is '{}'; there are sm_75, sm_80, sm_86, sm_89, sm_90a, sm_100 and sm_120",
         arch);
  device.memoryBytes =
      std::min<uint64_t>(numberSetting("PTXSIM_MEMORY_MB", device.memoryBytes >> 20), 128 << 10)
      << 20;
  device.multiprocessors = numberSetting("PTXSIM_SMS", device.multiprocessors, 1);
  settings.driverVersion = driverVersion();
  settings.devices = static_cast<int>(std::min<uint64_t>(
      numberSetting("PTXSIM_DEVICES", numberSetting("OMPI_COMM_WORLD_LOCAL_SIZE", 1), 1), 4096));
  settings.seed = numberSetting("PTXSIM_SEED", 0);
  settings.maxBlocks = numberSetting("PTXSIM_MAX_BLOCKS", ~uint64_t{0});
  settings.countersPath = environment("PTXSIM_COUNTERS");
  if (~settings.maxBlocks)
    fmt::print(stderr, "ptxsim: PTXSIM_MAX_BLOCKS skips blocks, so results are wrong\n");
  return settings;
}

void writeCounters(const Context &context) {
  if (context.settings.countersPath.empty())
    return;
  std::ofstream file(context.settings.countersPath);
  if (!(file << reportCounters(context.counted) << std::endl))
    fmt::print(stderr, "ptxsim: cannot write {}\n", context.settings.countersPath);
}

struct Driver {
  bool isLive(const Context *context) const {
    return std::ranges::any_of(contexts, [&](const Context &live) { return &live == context; });
  }

  Context *requireLive(Context *context) const {
    if (!isLive(context))
      fail(Status::InvalidContext, "the context is not a live one");
    return context;
  }

  /// Null unless it is retained.
  Context *primary(int device) {
    auto found = std::ranges::find_if(
        contexts, [&](const Context &live) { return live.retained && live.ordinal == device; });
    return found == contexts.end() ? nullptr : &*found;
  }

  void destroy(Context *context) {
    // Queued work holds on to streams.
    for (const std::shared_ptr<Stream> &stream : context->allStreams)
      stream->queue.clear();
    contexts.remove_if([&](const Context &live) { return &live == context; });
  }

  std::mutex mutex;
  std::optional<Settings> settings;
  std::list<Context> contexts;
  std::string lastError, counters;
};

/// Never destroyed, since a program's own static objects may call in as it ends.
Driver &driver = *new Driver;
[[gnu::destructor]] void atExit() {
  for (const Context &context : driver.contexts)
    if (context.retained)
      writeCounters(context);
}

/// The contexts that a thread has made current. It has no destructor, for the same reason.
class ContextStack {
public:
  /// Null if it is empty.
  Context *top() const { return depth > 0 ? entries[depth - 1] : nullptr; }
  void pop() { depth -= depth > 0; }
  void push(Context *context) {
    if (depth == std::size(entries))
      fail(Status::NotSupported, "more than {} contexts are pushed", depth);
    entries[depth++] = context;
  }

private:
  Context *entries[64];
  size_t depth;
};

thread_local ContextStack stack;

Status guarded(const char *call, const std::function<void()> &body) {
  std::scoped_lock lock(driver.mutex);
  try {
    body();
    return Status::Success;
  } catch (const Fault &fault) {
    // A failure is told once, and a refused cubin is no news.
    if (*fault.what()) {
      driver.lastError = fmt::format("{}: {}", call, fault.what());
      fmt::print(stderr, "ptxsim: {}\n", driver.lastError);
    }
    return fault.status;
  } catch (const std::bad_alloc &) {
    return Status::OutOfMemory;
  }
}

Status withDevice(const char *call, int device, const std::function<void(const Device &)> &body) {
  return guarded(call, [&] {
    if (!driver.settings)
      fail(Status::NotInitialized, "cuInit has not succeeded");
    if (device < 0 || device >= driver.settings->devices)
      fail(Status::InvalidDevice, "there is no device {}", device);
    body(driver.settings->device);
  });
}

int attribute(const Device &device, int which) {
  const std::map<int, unsigned> values{
      {1, 1024},                             // MAX_THREADS_PER_BLOCK
      {2, 1024},                             // MAX_BLOCK_DIM_X
      {3, 1024},                             // MAX_BLOCK_DIM_Y
      {4, 64},                               // MAX_BLOCK_DIM_Z
      {5, 0x7FFFFFFF},                       // MAX_GRID_DIM_X
      {6, 65535},                            // MAX_GRID_DIM_Y
      {7, 65535},                            // MAX_GRID_DIM_Z
      {8, 48 << 10},                         // MAX_SHARED_MEMORY_PER_BLOCK
      {10, 32},                              // WARP_SIZE
      {12, 65536},                           // MAX_REGISTERS_PER_BLOCK
      {16, device.multiprocessors},          // MULTIPROCESSOR_COUNT
      {19, 1},                               // CAN_MAP_HOST_MEMORY
      {39, device.threadsPerMultiprocessor}, // MAX_THREADS_PER_MULTIPROCESSOR
      {41, 1},                               // UNIFIED_ADDRESSING
      {75, device.capability / 10},          // COMPUTE_CAPABILITY_MAJOR
      {76, device.capability % 10},          // COMPUTE_CAPABILITY_MINOR
      {82, 65536},                           // MAX_REGISTERS_PER_MULTIPROCESSOR
      {97, device.maxSharedKb << 10},        // MAX_SHARED_MEMORY_PER_BLOCK_OPTIN
      // MAX_SHARED_MEMORY_PER_MULTIPROCESSOR
      {81, (device.maxSharedKb + (device.capability >= 80)) << 10}};
  if (!values.contains(which))
    fail(Status::InvalidValue, "attribute {} is not simulated", which);
  return values.at(which);
}

struct StatusText {
  Status status;
  const char *name, *text;
};

constexpr StatusText Texts[] = {
    {Status::Success, "CUDA_SUCCESS", "no error"},
    {Status::InvalidValue, "CUDA_ERROR_INVALID_VALUE", "invalid argument"},
    {Status::OutOfMemory, "CUDA_ERROR_OUT_OF_MEMORY", "out of memory"},
    {Status::NotInitialized, "CUDA_ERROR_NOT_INITIALIZED", "initialization error"},
    {Status::NoDevice, "CUDA_ERROR_NO_DEVICE", "no CUDA-capable device is detected"},
    {Status::InvalidDevice, "CUDA_ERROR_INVALID_DEVICE", "invalid device ordinal"},
    {Status::InvalidImage, "CUDA_ERROR_INVALID_IMAGE", "device kernel image is invalid"},
    {Status::InvalidContext, "CUDA_ERROR_INVALID_CONTEXT", "invalid device context"},
    {Status::NoBinaryForGpu, "CUDA_ERROR_NO_BINARY_FOR_GPU", "no kernel image suits the device"},
    {Status::InvalidPtx, "CUDA_ERROR_INVALID_PTX", "a PTX JIT compilation failed"},
    {Status::UnsupportedPtxVersion, "CUDA_ERROR_UNSUPPORTED_PTX_VERSION",
     "the PTX is newer than the driver"},
    {Status::InvalidHandle, "CUDA_ERROR_INVALID_HANDLE", "invalid resource handle"},
    {Status::IllegalState, "CUDA_ERROR_ILLEGAL_STATE", "not possible in the present state"},
    {Status::NotFound, "CUDA_ERROR_NOT_FOUND", "named symbol not found"},
    {Status::NotReady, "CUDA_ERROR_NOT_READY", "device not ready"},
    {Status::IllegalAddress, "CUDA_ERROR_ILLEGAL_ADDRESS", "an illegal memory access"},
    {Status::LaunchTimeout, "CUDA_ERROR_LAUNCH_TIMEOUT", "the launch timed out"},
    {Status::IllegalInstruction, "CUDA_ERROR_ILLEGAL_INSTRUCTION", "an illegal instruction"},
    {Status::MisalignedAddress, "CUDA_ERROR_MISALIGNED_ADDRESS", "misaligned address"},
    {Status::LaunchFailed, "CUDA_ERROR_LAUNCH_FAILED", "unspecified launch failure"},
    {Status::NotSupported, "CUDA_ERROR_NOT_SUPPORTED", "operation not supported"},
    {Status::CaptureUnsupported, "CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED",
     "operation not permitted when stream is capturing"},
    {Status::CaptureInvalidated, "CUDA_ERROR_STREAM_CAPTURE_INVALIDATED",
     "an earlier error ended the capture"},
    {Status::CaptureUnmatched, "CUDA_ERROR_STREAM_CAPTURE_UNMATCHED",
     "the capture began in another stream"},
    {Status::CaptureUnjoined, "CUDA_ERROR_STREAM_CAPTURE_UNJOINED",
     "capturing stream has unjoined work"},
    {Status::CaptureIsolation, "CUDA_ERROR_STREAM_CAPTURE_ISOLATION",
     "a dependency on uncaptured work"},
    {Status::CapturedEvent, "CUDA_ERROR_CAPTURED_EVENT", "the event was recorded in a capture"}};

Status lookUp(Status status, const char *StatusText::*field, const char **result) {
  if (!result)
    return Status::InvalidValue;
  const StatusText *found = std::ranges::find(Texts, status, &StatusText::status);
  *result = found == std::end(Texts) ? nullptr : found->*field;
  return *result ? Status::Success : Status::InvalidValue;
}

} // namespace

Status withContext(const char *call, const std::function<void(Context &)> &body) {
  return withDevice(call, 0, [&](const Device &) {
    Context *current = stack.top();
    if (!driver.isLive(current))
      fail(Status::InvalidContext, "this thread has no current context");
    if (current->failure != Status::Success)
      throw Fault(current->failure, "");
    body(*current);
  });
}

Status cuInit(unsigned flags) {
  return guarded(__func__, [&] {
    require(!flags, "the flags must be 0");
    if (!driver.contexts.empty())
      return;
    driver.settings.reset();
    driver.settings = readSettings();
  });
}

Status cuDriverGetVersion(int *version) {
  return guarded(__func__, [&] { output(version) = driverVersion(); });
}

Status cuGetErrorName(Status status, const char **name) {
  return lookUp(status, &StatusText::name, name);
}

Status cuGetErrorString(Status status, const char **text) {
  return lookUp(status, &StatusText::text, text);
}

Status cuDeviceGetCount(int *count) {
  return withDevice(__func__, 0, [&](const Device &) { output(count) = driver.settings->devices; });
}

Status cuDeviceGet(int *device, int ordinal) {
  return withDevice(__func__, ordinal, [&](const Device &) { output(device) = ordinal; });
}

Status cuDeviceGetName(char *name, int length, int device) {
  return withDevice(__func__, device, [&](const Device &found) {
    require(name && length > 0, "there is no room for the name");
    std::snprintf(name, length, "PTX simulator (sm_%u)", found.capability);
  });
}

Status cuDeviceGetAttribute(int *value, int which, int device) {
  return withDevice(__func__, device,
                    [&](const Device &found) { output(value) = attribute(found, which); });
}

Status cuDeviceTotalMem_v2(size_t *bytes, int device) {
  return withDevice(__func__, device,
                    [&](const Device &found) { output(bytes) = found.memoryBytes; });
}

Status cuDevicePrimaryCtxRetain(Context **context, int device) {
  return withDevice(__func__, device, [&](const Device &) {
    Context *&primary = output(context) = driver.primary(device);
    if (!primary)
      primary = &driver.contexts.emplace_back(*driver.settings, device);
    ++primary->retained;
  });
}

Status cuDevicePrimaryCtxRelease_v2(int device) {
  return withDevice(__func__, device, [&](const Device &) {
    Context *primary = driver.primary(device);
    if (!primary)
      fail(Status::InvalidContext, "the context is not retained");
    if (--primary->retained)
      return;
    writeCounters(*primary);
    driver.destroy(primary);
  });
}

Status cuCtxCreate_v2(Context **context, unsigned flags, int device) {
  return withDevice(__func__, device, [&](const Device &) {
    require(context && !flags, "it needs a pointer for the result, and no flag is simulated");
    stack.push(*context = &driver.contexts.emplace_back(*driver.settings, device));
  });
}

Status cuCtxDestroy_v2(Context *context) {
  return withDevice(__func__, 0, [&](const Device &) {
    if (driver.requireLive(context)->retained)
      fail(Status::InvalidContext, "a primary context is released, not destroyed");
    if (stack.top() == context)
      stack.pop();
    driver.destroy(context);
  });
}

Status cuCtxPushCurrent_v2(Context *context) {
  return withDevice(__func__, 0, [&](const Device &) { stack.push(driver.requireLive(context)); });
}

Status cuCtxPopCurrent_v2(Context **context) {
  return withDevice(__func__, 0, [&](const Device &) {
    if (!stack.top())
      fail(Status::InvalidContext, "this thread has no current context");
    if (context)
      *context = stack.top();
    stack.pop();
  });
}

/// It replaces the top of the stack, and null pops it.
Status cuCtxSetCurrent(Context *context) {
  return withDevice(__func__, 0, [&](const Device &) {
    if (context)
      driver.requireLive(context);
    stack.pop();
    if (context)
      stack.push(context);
  });
}

Status cuCtxGetCurrent(Context **context) {
  return withDevice(__func__, 0, [&](const Device &) { output(context) = stack.top(); });
}

Status cuCtxGetDevice(int *device) {
  return withContext(__func__, [&](Context &context) { output(device) = context.ordinal; });
}

Status cuCtxSynchronize() { return withContext(__func__, &Context::synchronizeAll); }

const char *ptxsimLastError() { return driver.lastError.c_str(); }

const char *ptxsimCounters() {
  withContext(__func__,
              [](Context &context) { driver.counters = reportCounters(context.counted); });
  return driver.counters.c_str();
}

} // namespace ptxsim
