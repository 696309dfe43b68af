// The part of NCCL's binary interface that the stand-in serves, declared without nccl.h.
#pragma once

#include "test/ptxsim/driver/Api.h"

namespace ptxsim::nccl {

// NOLINTNEXTLINE(performance-enum-size): ncclResult_t is an int.
enum class Result : int {
  Success,
  UnhandledCudaError,
  SystemError,
  InternalError,
  InvalidArgument,
  InvalidUsage,
  RemoteError
};

constexpr int Sum = 0;
constexpr int Uint8 = 1;
constexpr int Int32 = 2;
constexpr int Float32 = 7;

struct UniqueId {
  char bytes[128];
};
class Communicator;

#pragma GCC visibility push(default)
extern "C" {

Result ncclGetVersion(int *version);
const char *ncclGetErrorString(Result result);
const char *ncclGetLastError(Communicator *unused);
Result ncclGetUniqueId(UniqueId *id);
Result ncclCommInitRank(Communicator **communicator, int ranks, UniqueId id, int rank);
Result ncclCommDestroy(Communicator *communicator);
Result ncclCommAbort(Communicator *communicator);
Result ncclCommGetAsyncError(Communicator *communicator, Result *error);
Result ncclGroupStart();
Result ncclGroupEnd();

Result ncclAllReduce(uint64_t from, uint64_t to, size_t count, int type, int op,
                     Communicator *communicator, Stream *stream);
Result ncclReduceScatter(uint64_t from, uint64_t to, size_t partCount, int type, int op,
                         Communicator *communicator, Stream *stream);
Result ncclReduce(uint64_t from, uint64_t to, size_t count, int type, int op, int root,
                  Communicator *communicator, Stream *stream);
Result ncclAllGather(uint64_t from, uint64_t to, size_t partCount, int type,
                     Communicator *communicator, Stream *stream);
Result ncclBroadcast(uint64_t from, uint64_t to, size_t count, int type, int root,
                     Communicator *communicator, Stream *stream);
}
#pragma GCC visibility pop

} // namespace ptxsim::nccl
