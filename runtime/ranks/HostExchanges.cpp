#include "runtime/ranks/HostExchanges.h"

#include "runtime/support/Clock.h"

#include <cstring>

namespace nc {
namespace {

constexpr auto Channel = Peers::Channel::Exchanges;
/// A poll can cost a system call, which is longer than the shortest kernels.
constexpr int64_t NanosecondsBetweenPolls = 100'000;

template <typename T> void add(char *sum, const char *term, uint64_t bytes) {
  auto *__restrict sums = reinterpret_cast<T *>(sum);
  const auto *__restrict terms = reinterpret_cast<const T *>(term);
  for (uint64_t i = 0; i < bytes / sizeof(T); ++i)
    sums[i] += terms[i];
}

/// The summand of one other rank lands in the result itself.
uint64_t landingBytes(const Collective &step, uint64_t ranks) {
  uint64_t bytes = 0;
  if (step.kind != Collective::Kind::AllGather)
    for (const Transfer &transfer : step.transfers)
      bytes += (ranks - 2) * transfer.to.bytes;
  return bytes;
}

} // namespace

uint64_t HostExchanges::bytesFor(const Artifact &artifact, const StepList &block) {
  uint64_t bytes = 0;
  for (const Step &step : block.steps)
    if (const auto *collective = std::get_if<Collective>(&step))
      bytes += landingBytes(*collective, artifact.ranks);
  return bytes;
}

void HostExchanges::run(const Collective &step,
                        const std::function<char *(const BufferRef &)> &resolve) {
  Exchange &exchange = exchanges[step.number];
  if (step.kind == Collective::Kind::Wait) {
    peers.wait(exchange.requests);
    for (const auto &[sum, term, bytes, type] : exchange.additions)
      (type == ElementType::F32 ? add<float> : add<uint32_t>)(sum, term, bytes);
    exchange.additions.clear();
    return;
  }
  exchange.landing.resize(std::max(exchange.landing.size(), landingBytes(step, peers.ranks)));
  char *landing = exchange.landing.data();
  for (const Transfer &transfer : step.transfers) {
    if (step.kind == Collective::Kind::AllGather)
      startGather(transfer, resolve(transfer.from), resolve(transfer.to), exchange);
    else
      startSum(transfer, resolve(transfer.from), resolve(transfer.to), exchange, landing);
  }
}

void HostExchanges::startSum(const Transfer &transfer, const char *from, char *to,
                             Exchange &exchange, char *&landing) {
  const std::vector<uint64_t> &bounds = transfer.bounds;
  uint64_t bytes = transfer.to.bytes;
  // Rank 0 begins with rank 1's summand and adds its own, which gives the bits that the others get.
  int first = peers.rank == 0 ? 1 : 0;
  for (int peer = 0; peer < peers.ranks; ++peer) {
    const char *part = from + (bounds.empty() ? 0 : bounds[peer]);
    if (peer == peers.rank) {
      exchange.additions.push_back({to, part, bytes, transfer.to.type});
      continue;
    }
    peers.receive(peer, Channel, peer == first ? to : landing, bytes, exchange.requests);
    peers.send(peer, Channel, part, bounds.empty() ? bytes : bounds[peer + 1] - bounds[peer],
               exchange.requests);
    if (peer != first) {
      exchange.additions.push_back({to, landing, bytes, transfer.to.type});
      landing += bytes;
    }
  }
}

void HostExchanges::startGather(const Transfer &transfer, const char *from, char *to,
                                Exchange &exchange) {
  const std::vector<uint64_t> &bounds = transfer.bounds;
  for (int peer = 0; peer < peers.ranks; ++peer) {
    if (peer == peers.rank)
      continue;
    peers.receive(peer, Channel, to + bounds[peer], bounds[peer + 1] - bounds[peer],
                  exchange.requests);
    peers.send(peer, Channel, from, transfer.from.bytes, exchange.requests);
  }
  std::memcpy(to + bounds[peers.rank], from, transfer.from.bytes);
}

void HostExchanges::poll() {
  if (nanoseconds() - polledAt < NanosecondsBetweenPolls)
    return;
  // One test that fails has moved all that can move.
  for (auto &[number, exchange] : exchanges)
    if (!peers.test(exchange.requests))
      break;
  polledAt = nanoseconds();
}

} // namespace nc
