// Messages among the ranks of a job. Open MPI carries them, and is loaded only here.
#pragma once

#include "runtime/ranks/Launcher.h"

#include <memory>
#include <string>
#include <vector>

namespace nc {

/// For use by the thread that made it. Between two ranks, the messages of a channel meet the
/// receives in the order that both were posted. Nothing travels unless `test` or `wait` is called.
class Peers : public Launcher {
public:
  enum class Channel : uint8_t { Commands, Exchanges };
  using Requests = std::vector<void *>;

  /// Throws if there is no MPI library.
  explicit Peers(const Launcher &launcher);
  ~Peers();

  /// Leaves the job in good order. If a rank exits without this, `mpirun` ends all the others.
  void finish();

  // These add to `requests`. The memory must stay as it is until those are done.
  void send(int to, Channel channel, const void *data, uint64_t bytes, Requests &requests);
  void receive(int from, Channel channel, void *data, uint64_t bytes, Requests &requests);
  /// From rank 0.
  void broadcast(void *data, uint64_t bytes, Requests &requests);

  /// Whether all are done, in which case the list is emptied.
  bool test(Requests &requests);
  void wait(Requests &requests);

  /// Returns rank 0's text.
  std::string broadcast(std::string text);
  /// Returns each rank's text on rank 0, and nothing on the others.
  std::vector<std::string> gather(const std::string &text);

private:
  struct Mpi;
  std::unique_ptr<Mpi> mpi;
};

struct Artifact;
/// Throws if the artifact is one rank's part, and there are no peers.
void requirePeers(const Artifact &artifact, const Peers *peers);

} // namespace nc
