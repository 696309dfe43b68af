// The part of the CUDA driver's binary interface that the simulator serves, declared without the
// toolkit. Only the symbols that today's cuda.h binds to exist, so `_v2` must be spelt out.
#pragma once

#include "test/ptxsim/machine/Status.h"

#include <cstddef>
#include <cstdint>

namespace ptxsim {

struct Context;
struct Module;
struct Function;
struct Stream;
struct Event;
struct Graph;
struct GraphNode;

/// CUDA_KERNEL_NODE_PARAMS_v2.
struct KernelNodeParams {
  Function *function;
  unsigned grid[3], block[3], sharedBytes;
  void **parameters, **extra;
  void *kernel;
  Context *context;
};

#pragma GCC visibility push(default)
extern "C" {

Status cuInit(unsigned flags);
Status cuDriverGetVersion(int *version);
Status cuGetErrorName(Status status, const char **name);
Status cuGetErrorString(Status status, const char **text);
Status cuDeviceGetCount(int *count);
Status cuDeviceGet(int *device, int ordinal);
Status cuDeviceGetName(char *name, int length, int device);
Status cuDeviceGetAttribute(int *value, int attribute, int device);
Status cuDeviceTotalMem_v2(size_t *bytes, int device);
Status cuDevicePrimaryCtxRetain(Context **context, int device);
Status cuDevicePrimaryCtxRelease_v2(int device);
Status cuCtxCreate_v2(Context **context, unsigned flags, int device);
Status cuCtxDestroy_v2(Context *context);
Status cuCtxPushCurrent_v2(Context *context);
Status cuCtxPopCurrent_v2(Context **context);
Status cuCtxSetCurrent(Context *context);
Status cuCtxGetCurrent(Context **context);
Status cuCtxGetDevice(int *device);
Status cuCtxSynchronize();

Status cuMemGetInfo_v2(size_t *free, size_t *total);
Status cuMemAlloc_v2(uint64_t *address, size_t bytes);
Status cuMemFree_v2(uint64_t address);
Status cuMemAllocHost_v2(void **pointer, size_t bytes);
Status cuMemHostAlloc(void **pointer, size_t bytes, unsigned flags);
Status cuMemHostGetDevicePointer_v2(uint64_t *address, void *pointer, unsigned flags);
Status cuMemFreeHost(void *pointer);
Status cuMemcpyHtoD_v2(uint64_t to, const void *from, size_t bytes);
Status cuMemcpyDtoH_v2(void *to, uint64_t from, size_t bytes);
Status cuMemcpyDtoD_v2(uint64_t to, uint64_t from, size_t bytes);
Status cuMemcpyHtoDAsync_v2(uint64_t to, const void *from, size_t bytes, Stream *stream);
Status cuMemcpyDtoHAsync_v2(void *to, uint64_t from, size_t bytes, Stream *stream);
Status cuMemcpyDtoDAsync_v2(uint64_t to, uint64_t from, size_t bytes, Stream *stream);
Status cuMemsetD8_v2(uint64_t to, uint8_t value, size_t count);
Status cuMemsetD32_v2(uint64_t to, uint32_t value, size_t count);
Status cuMemsetD8Async(uint64_t to, uint8_t value, size_t count, Stream *stream);
Status cuMemsetD32Async(uint64_t to, uint32_t value, size_t count, Stream *stream);
Status cuTensorMapEncodeTiled(void *map, int type, uint32_t rank, void *address,
                              const uint64_t *size, const uint64_t *strides, const uint32_t *box,
                              const uint32_t *steps, int interleave, int swizzle, int promotion,
                              int fill);

Status cuModuleLoadData(Module **module, const void *image);
Status cuModuleLoadDataEx(Module **module, const void *image, unsigned count, int *options,
                          void **values);
Status cuModuleUnload(Module *module);
Status cuModuleGetFunction(Function **function, Module *module, const char *name);
Status cuFuncGetAttribute(int *value, int attribute, Function *function);
Status cuFuncSetAttribute(Function *function, int attribute, int value);
Status cuLaunchKernel(Function *function, unsigned gridX, unsigned gridY, unsigned gridZ,
                      unsigned blockX, unsigned blockY, unsigned blockZ, unsigned sharedBytes,
                      Stream *stream, void **parameters, void **extra);

Status cuStreamCreate(Stream **stream, unsigned flags);
Status cuStreamDestroy_v2(Stream *stream);
Status cuStreamSynchronize(Stream *stream);
Status cuStreamQuery(Stream *stream);
Status cuStreamWaitEvent(Stream *stream, Event *event, unsigned flags);
Status cuLaunchHostFunc(Stream *stream, void (*function)(void *), void *argument);
Status cuEventCreate(Event **event, unsigned flags);
Status cuEventDestroy_v2(Event *event);
Status cuEventRecord(Event *event, Stream *stream);
Status cuEventSynchronize(Event *event);
Status cuEventQuery(Event *event);
Status cuEventElapsedTime(float *milliseconds, Event *start, Event *end);
Status cuEventElapsedTime_v2(float *milliseconds, Event *start, Event *end);

Status cuStreamBeginCapture_v2(Stream *stream, int mode);
Status cuStreamEndCapture(Stream *stream, Graph **graph);
Status cuGraphCreate(Graph **graph, unsigned flags);
Status cuGraphAddKernelNode_v2(GraphNode **node, Graph *graph, GraphNode *const *dependencies,
                               size_t count, const KernelNodeParams *parameters);
Status cuGraphInstantiateWithFlags(Graph **executable, Graph *graph, unsigned long long flags);
Status cuGraphLaunch(Graph *executable, Stream *stream);
Status cuGraphExecDestroy(Graph *executable);
Status cuGraphDestroy(Graph *graph);

/// The simulator's own. Each string lasts until the next call of any function.
const char *ptxsimLastError();
const char *ptxsimCounters();
}
#pragma GCC visibility pop

} // namespace ptxsim
