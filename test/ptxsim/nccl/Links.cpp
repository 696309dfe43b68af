#include "test/ptxsim/nccl/Links.h"

#include "test/ptxsim/nccl/Refusal.h"

#include <cstring>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <thread>
#include <unistd.h>

namespace ptxsim::nccl {
namespace {

constexpr int MillisecondsToJoin = 120'000;
constexpr int MillisecondsBetweenTries = 5;

int checked(int result, const char *call) {
  if (result < 0)
    refuse(Result::SystemError, "{}: {}", call, std::strerror(errno));
  return result;
}

/// Calls `move` with how many bytes have moved, until all have.
template <typename Move> void moveAll(size_t bytes, Move move) {
  for (size_t done = 0; done < bytes;) {
    ssize_t moved = move(done);
    if (moved == 0 || (moved < 0 && errno != EINTR))
      refuse(Result::RemoteError, "another rank has ended");
    done += std::max<ssize_t>(moved, 0);
  }
}

} // namespace

Links::Socket &Links::Socket::operator=(Socket &&other) noexcept {
  std::swap(descriptor, other.descriptor);
  return *this;
}

Links::Socket::~Socket() {
  if (descriptor >= 0)
    close(descriptor);
}

void Links::Socket::write(const std::string &text) const {
  uint64_t size = text.size();
  std::string frame = std::string(reinterpret_cast<const char *>(&size), sizeof size) + text;
  moveAll(frame.size(), [&](size_t done) {
    return send(descriptor, frame.data() + done, frame.size() - done, MSG_NOSIGNAL);
  });
}

std::string Links::Socket::read() const {
  auto receive = [&](char *data, size_t bytes) {
    moveAll(bytes, [&](size_t done) { return recv(descriptor, data + done, bytes - done, 0); });
  };
  uint64_t size = 0;
  receive(reinterpret_cast<char *>(&size), sizeof size);
  std::string text(size, '\0');
  receive(text.data(), size);
  return text;
}

Links::Links(const std::string &name, int rank, int ranks) : rank(rank), sockets(ranks) {
  // A name that starts with a zero byte leaves no file behind.
  sockaddr_un place{.sun_family = AF_UNIX, .sun_path = {}};
  name.copy(place.sun_path + 1, sizeof place.sun_path - 1);
  const auto *address = reinterpret_cast<const sockaddr *>(&place);
  Socket own(checked(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0), "socket"));
  if (rank > 0) {
    for (int waited = 0; connect(own.descriptor, address, sizeof place) != 0;
         waited += MillisecondsBetweenTries) {
      if (waited > MillisecondsToJoin)
        refuse(Result::InvalidUsage, "no rank 0 has called ncclCommInitRank with this id");
      std::this_thread::sleep_for(std::chrono::milliseconds(MillisecondsBetweenTries));
    }
    own.write(std::to_string(rank));
    sockets[0] = std::move(own);
    return;
  }
  checked(bind(own.descriptor, address, sizeof place), "bind");
  checked(listen(own.descriptor, ranks), "listen");
  for (int joined = 1; joined < ranks; ++joined) {
    pollfd wanted{own.descriptor, POLLIN, 0};
    if (checked(poll(&wanted, 1, MillisecondsToJoin), "poll") == 0)
      refuse(Result::InvalidUsage, "only {} of {} ranks have called ncclCommInitRank with this id",
             joined, ranks);
    Socket peer(checked(accept4(own.descriptor, nullptr, nullptr, SOCK_CLOEXEC), "accept"));
    int number = std::stoi(peer.read());
    if (number >= ranks || sockets[number].descriptor >= 0)
      refuse(Result::InvalidUsage, "rank {} is taken, or not below {}", number, ranks);
    sockets[number] = std::move(peer);
  }
}

std::vector<std::string> Links::gather(const std::string &text) const {
  if (rank > 0) {
    sockets[0].write(text);
    std::vector<std::string> texts(std::stoul(sockets[0].read()));
    for (std::string &each : texts)
      each = sockets[0].read();
    return texts;
  }
  std::vector<std::string> texts{text};
  for (size_t peer = 1; peer < sockets.size(); ++peer)
    texts.push_back(sockets[peer].read());
  for (size_t peer = 1; peer < sockets.size(); ++peer) {
    sockets[peer].write(std::to_string(texts.size()));
    for (const std::string &each : texts)
      sockets[peer].write(each);
  }
  return texts;
}

} // namespace ptxsim::nccl
