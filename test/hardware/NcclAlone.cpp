// Makes each call to NCCL that ncc has, on a communicator of one rank, where all of them copy.
#include "runtime/cuda/Device.h"
#include "runtime/cuda/Mirrors.h"
#include "runtime/ranks/GpuExchanges.h"
#include "runtime/support/Error.h"

#include <cstdio>
#include <numeric>

using namespace nc;
using namespace nc::cuda;

namespace {

constexpr uint64_t Count = 100'003;
constexpr uint64_t Bytes = 4 * Count;

std::string keep(std::string text) { return text; }

void expectCopy(const std::string &name, Stream stream,
                const std::function<void(Address, Address)> &exchange) {
  const Driver &driver = Driver::get();
  Owned<Address> from = allocate(Bytes), to = allocate(Bytes);
  std::vector<float> sent(Count), received(Count);
  std::iota(sent.begin(), sent.end(), 1.0F);
  driver.copyToDevice(from, sent.data(), Bytes, stream);
  driver.fill(to, 0, Bytes, stream);
  exchange(from, to);
  driver.copyToHost(received.data(), to, Bytes, stream);
  driver.streamSynchronize(stream);
  if (received != sent)
    throw Error(name + " gave other values");
  std::printf("%s copies\n", name.c_str());
}

void checkExchanges(Stream stream) {
  using enum Collective::Kind;
  GpuExchanges exchanges(0, 1, keep, stream);
  for (auto [name, kind] : {std::pair("all_reduce", AllReduce),
                            {"reduce_scatter", ReduceScatter},
                            {"all_gather", AllGather}})
    expectCopy(name, stream, [&, kind = kind](Address from, Address to) {
      // A bucket of two, of which the second is summed as integers.
      Collective start{kind};
      for (auto [offset, bytes, type] : {std::tuple(uint64_t{0}, uint64_t{12}, ElementType::F32),
                                         {12, Bytes - 12, ElementType::I32}})
        start.transfers.push_back({{.offset = from + offset, .bytes = bytes, .type = type},
                                   {.offset = to + offset, .bytes = bytes, .type = type},
                                   {0, bytes}});
      for (const Collective &step : {start, Collective{Wait}})
        exchanges.run(step, [](const BufferRef &buffer) { return buffer.offset; });
      exchanges.drain();
    });
}

/// One rank's parts are always equal, so no exchange comes to these two.
void checkCallsWithRoots(Stream stream) {
  Communicator communicator(0, 1, keep, stream);
  expectCopy("reduce", stream, [&](Address from, Address to) {
    communicator.reduce(from, to, Bytes, ElementType::F32, 0);
  });
  expectCopy("broadcast", stream,
             [&](Address from, Address to) { communicator.broadcast(from, to, Bytes, 0); });
}

} // namespace

int main() {
  try {
    const Driver &driver = Driver::get();
    Context context = nullptr;
    driver.primaryContextRetain(&context, Device::first().handle);
    driver.contextPush(context);
    auto stream = Owned<Stream>::make(driver.streamCreate, driver.streamDestroy, StreamNonBlocking);
    checkExchanges(stream);
    checkCallsWithRoots(stream);
    return 0;
  } catch (const std::exception &error) {
    std::fprintf(stderr, "nccl-alone: error: %s\n", error.what());
    return 1;
  }
}
