// Allocations, copies and tensor maps.
#include "test/ptxsim/driver/Context.h"
#include "test/ptxsim/machine/TensorMap.h"

namespace ptxsim {
namespace {

char *resolve(Context &context, uint64_t address, size_t bytes) {
  char *data = context.global.find(address, bytes);
  if (!data)
    fail(Status::InvalidValue, "{} bytes at {:#x} are not within one allocation", bytes, address);
  return data;
}

/// Also checks that a pinned range ends within its allocation.
bool isPinned(Context &context, const void *pointer, size_t bytes) {
  auto address = reinterpret_cast<uint64_t>(pointer);
  require(pointer && !GlobalMemory::isDeviceAddress(address), "the host pointer is not one");
  return context.global.find(address, 1) && resolve(context, address, bytes);
}

/// Allocations may be gone by the time that a graph runs, so they are looked up again then.
void copy(Context &context, uint64_t to, uint64_t from, size_t bytes, Stream *stream) {
  resolve(context, to, bytes);
  resolve(context, from, bytes);
  require(to + bytes <= from || from + bytes <= to, "the ranges overlap");
  context.submit(stream, [=, &context] {
    std::memcpy(resolve(context, to, bytes), resolve(context, from, bytes), bytes);
  });
}

/// Pageable memory is staged before the call returns, but may reach the device later.
Status upload(const char *call, uint64_t to, const void *from, size_t bytes, Stream *stream,
              bool waits) {
  return withContext(call, [&](Context &context) {
    if (!bytes)
      return;
    if (isPinned(context, from, bytes)) {
      copy(context, to, reinterpret_cast<uint64_t>(from), bytes, stream);
      return waits ? context.synchronize(stream) : void();
    }
    resolve(context, to, bytes);
    if (context.stream(stream)->capture.graph)
      return context.submit(
          stream, [=, &context] { std::memcpy(resolve(context, to, bytes), from, bytes); });
    if (waits)
      context.synchronize(stream);
    context.submit(stream,
                   [=, &context, staged = std::string(static_cast<const char *>(from), bytes)] {
                     staged.copy(resolve(context, to, bytes), bytes);
                   });
  });
}

Status download(const char *call, void *to, uint64_t from, size_t bytes, Stream *stream,
                bool waits) {
  return withContext(call, [&](Context &context) {
    if (!bytes)
      return;
    bool pinned = isPinned(context, to, bytes);
    resolve(context, from, bytes);
    if (pinned)
      copy(context, reinterpret_cast<uint64_t>(to), from, bytes, stream);
    else
      context.submit(stream,
                     [=, &context] { std::memcpy(to, resolve(context, from, bytes), bytes); });
    if (waits || (!pinned && !context.stream(stream)->capture.graph))
      context.synchronize(stream);
  });
}

template <typename T>
Status fill(const char *call, uint64_t to, T value, size_t count, Stream *stream) {
  return withContext(call, [&](Context &context) {
    if (!count)
      return;
    require(to % sizeof(T) == 0 && count < size_t{1} << 60, "the address or the count is wrong");
    resolve(context, to, count * sizeof(T));
    context.submit(stream, [=, &context] {
      std::fill_n(reinterpret_cast<T *>(resolve(context, to, count * sizeof(T))), count, value);
    });
  });
}

Status release(const char *call, uint64_t address, bool pinned) {
  return withContext(call, [&](Context &context) {
    context.synchronizeAll();
    require(!address || context.global.free(address, pinned), "no such allocation starts there");
  });
}

} // namespace

Status cuMemGetInfo_v2(size_t *free, size_t *total) {
  return withContext(__func__, [&](Context &context) {
    output(total) = context.settings.device.memoryBytes;
    output(free) = *total - context.global.deviceBytes();
  });
}

Status cuMemAlloc_v2(uint64_t *address, size_t bytes) {
  return withContext(__func__, [&](Context &context) {
    require(bytes, "the size is 0");
    context.forbidCapture();
    if (bytes > context.settings.device.memoryBytes - context.global.deviceBytes())
      throw Fault(Status::OutOfMemory, "");
    output(address) = context.global.allocate(bytes);
  });
}

Status cuMemHostAlloc(void **pointer, size_t bytes, unsigned flags) {
  return withContext(__func__, [&](Context &context) {
    require(flags < 8, "unknown flags");
    context.forbidCapture();
    if (bytes >> 37)
      throw Fault(Status::OutOfMemory, "");
    output(pointer) =
        bytes ? context.global.find(context.global.allocatePinned(bytes), 0) : nullptr;
  });
}

Status cuMemAllocHost_v2(void **pointer, size_t bytes) { return cuMemHostAlloc(pointer, bytes, 0); }

Status cuMemHostGetDevicePointer_v2(uint64_t *address, void *pointer, unsigned flags) {
  return withContext(__func__, [&](Context &context) {
    require(!flags && isPinned(context, pointer, 1), "needs pinned memory, and no flags");
    output(address) = reinterpret_cast<uint64_t>(pointer);
  });
}

Status cuMemFree_v2(uint64_t address) { return release(__func__, address, false); }

Status cuMemFreeHost(void *pointer) {
  return release(__func__, reinterpret_cast<uint64_t>(pointer), true);
}

Status cuMemcpyHtoD_v2(uint64_t to, const void *from, size_t bytes) {
  return upload(__func__, to, from, bytes, nullptr, true);
}

Status cuMemcpyHtoDAsync_v2(uint64_t to, const void *from, size_t bytes, Stream *stream) {
  return upload(__func__, to, from, bytes, stream, false);
}

Status cuMemcpyDtoH_v2(void *to, uint64_t from, size_t bytes) {
  return download(__func__, to, from, bytes, nullptr, true);
}

Status cuMemcpyDtoHAsync_v2(void *to, uint64_t from, size_t bytes, Stream *stream) {
  return download(__func__, to, from, bytes, stream, false);
}

Status cuMemcpyDtoDAsync_v2(uint64_t to, uint64_t from, size_t bytes, Stream *stream) {
  return withContext(__func__, [&](Context &context) {
    if (bytes)
      copy(context, to, from, bytes, stream);
  });
}

Status cuMemcpyDtoD_v2(uint64_t to, uint64_t from, size_t bytes) {
  return cuMemcpyDtoDAsync_v2(to, from, bytes, nullptr);
}

Status cuMemsetD8_v2(uint64_t to, uint8_t value, size_t count) {
  return fill(__func__, to, value, count, nullptr);
}

Status cuMemsetD32_v2(uint64_t to, uint32_t value, size_t count) {
  return fill(__func__, to, value, count, nullptr);
}

Status cuMemsetD8Async(uint64_t to, uint8_t value, size_t count, Stream *stream) {
  return fill(__func__, to, value, count, stream);
}

Status cuMemsetD32Async(uint64_t to, uint32_t value, size_t count, Stream *stream) {
  return fill(__func__, to, value, count, stream);
}

Status cuTensorMapEncodeTiled(void *result, int type, uint32_t rank, void *address,
                              const uint64_t *size, const uint64_t *strides, const uint32_t *box,
                              const uint32_t *steps, int interleave, int swizzle, int promotion,
                              int fill) {
  return withContext(__func__, [&](Context &context) {
    constexpr uint8_t ElementBytes[] = {1, 2, 4, 4, 8, 8, 2, 4, 8, 2};
    if (context.settings.device.capability < 90)
      fail(Status::NotSupported, "tensor maps need sm_90");
    require(result && reinterpret_cast<uint64_t>(result) % 64 == 0,
            "tensorMap must be aligned to 64 bytes");
    require(type >= 0 && type <= TensorMap::Bfloat16, "this tensorDataType is not simulated");
    require(!interleave, "interleaving is not simulated");
    require(rank >= 1 && rank <= 5, "tensorRank must be from 1 to 5");
    require(size && box && steps && (strides || rank == 1), "an array is null");
    require(swizzle >= 0 && swizzle <= 3, "swizzle must be none, 32B, 64B or 128B");
    require(promotion >= 0 && promotion <= 3, "unknown l2Promotion");
    require(!fill || (fill == 1 && type >= TensorMap::Float16), "only floats are filled with NaN");
    TensorMap map{.address = reinterpret_cast<uint64_t>(address)};
    require(map.address && map.address % 16 == 0, "globalAddress must be aligned to 16 bytes");
    map.rank = rank;
    map.type = type;
    map.elementBytes = ElementBytes[type];
    map.swizzleBytes = 16 << swizzle;
    map.fillWithNan = fill;
    for (unsigned axis = 0; axis < rank; ++axis) {
      require(size[axis] && size[axis] <= uint64_t{1} << 32, "globalDim must be from 1 to 2^32");
      require(box[axis] && box[axis] <= 256, "boxDim must be from 1 to 256");
      require(steps[axis] && steps[axis] <= 8, "elementStrides must be from 1 to 8");
      require(!axis || (strides[axis - 1] % 16 == 0 && !(strides[axis - 1] >> 40)),
              "globalStrides must be multiples of 16, below 2^40");
      map.size[axis] = size[axis];
      map.box[axis] = box[axis];
      map.step[axis] = steps[axis];
      map.stride[axis] = axis ? strides[axis - 1] : map.elementBytes;
    }
    unsigned rowBytes = box[0] * map.elementBytes;
    require(rowBytes % 16 == 0, "the box's rows must be a multiple of 16 bytes");
    require(!swizzle || rowBytes <= map.swizzleBytes, "the box's rows are longer than the swizzle");
    std::memset(result, 0, 128);
    std::memcpy(result, &map, sizeof map);
  });
}

} // namespace ptxsim
