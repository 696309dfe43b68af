// Messages among the ranks of a job. Open MPI carries them, and is loaded only here.
#pragma once

#include "runtime/ranks/Launcher.h"

#include <memory>
#include <mutex>
#include <string>
#include <vector>

namespace nc {

/// Any thread may send and take notices; the rest is for the one that made it. Between two ranks,
/// the messages of a channel meet the receives in the order that both were posted. Nothing travels
/// unless `test` or `wait` is called.
class Peers : public Launcher {
public:
  enum class Channel : uint8_t { Commands, Exchanges, Notices };
  using Requests = std::vector<void *>;

  /// Throws if there is no MPI library, or it does not find the launcher's job.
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

  /// Sends a message without content, and does not wait.
  void notify(int to);
  /// The sender of each notice that has arrived.
  std::vector<int> takeNotices();

private:
  struct Mpi;
  /// Calls to MPI take turns.
  std::mutex mutex;
  std::unique_ptr<Mpi> mpi;
};

struct Artifact;
/// Throws if the artifact is one rank's part, and there are no peers.
void requirePeers(const Artifact &artifact, const Peers *peers);

} // namespace nc
