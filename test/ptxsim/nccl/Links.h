// Joins the processes of one communicator, through local sockets to rank 0.
#pragma once

#include <string>
#include <vector>

namespace ptxsim::nccl {

class Links {
public:
  /// Returns once all ranks have come to the socket of that name.
  Links(const std::string &name, int rank, int ranks);

  /// Gives every rank's text, in the order of the ranks.
  std::vector<std::string> gather(const std::string &text) const;

private:
  class Socket {
  public:
    explicit Socket(int descriptor = -1) : descriptor(descriptor) {}
    Socket(Socket &&other) noexcept { std::swap(descriptor, other.descriptor); }
    Socket &operator=(Socket &&other) noexcept;
    ~Socket();

    void write(const std::string &text) const;
    std::string read() const;

    int descriptor = -1;
  };

  int rank;
  /// By rank. Rank 0 has one to each other rank, and those have only the first.
  std::vector<Socket> sockets;
};

} // namespace ptxsim::nccl
