// A context on the simulated device, and the frame that every driver call runs in.
#pragma once

#include "test/ptxsim/driver/Api.h"
#include "test/ptxsim/machine/Block.h"

#include <chrono>
#include <functional>
#include <set>

namespace ptxsim {

struct Device {
  /// 80 for sm_80.
  unsigned capability = 0;
  unsigned multiprocessors = 0, maxSharedKb = 0, threadsPerMultiprocessor = 0;
  uint64_t memoryBytes = 0;
};

/// What the environment asks for.
struct Settings {
  Device device;
  unsigned driverVersion = 0;
  int devices = 1;
  uint64_t seed = 0, maxBlocks = 0;
  std::string countersPath;
};

/// Owns the objects of one kind, and knows a stale handle from a live one.
template <typename T> class Handles {
public:
  T *add(std::shared_ptr<T> object = std::make_shared<T>()) {
    return (objects[object.get()] = object).get();
  }
  const std::shared_ptr<T> &operator[](const T *handle) const {
    auto found = objects.find(handle);
    if (found == objects.end())
      fail(Status::InvalidHandle, "the handle is not a live one of its kind");
    return found->second;
  }
  void remove(const T *handle) { objects.erase((*this)[handle].get()); }

private:
  std::map<const T *, std::shared_ptr<T>> objects;
};

using Work = std::function<void()>;

struct Function {
  std::shared_ptr<Kernel> kernel;
  uint32_t maxDynamicSharedBytes;
};

struct Module {
  std::map<std::string, Function *> functions;
  std::vector<uint64_t> variables;
};

struct GraphNode {
  Work work;
  size_t index;
  std::set<size_t> dependencies;
};

struct Graph {
  std::deque<GraphNode> nodes;
  /// While it is being captured.
  Stream *origin = nullptr;
  bool invalidated = false;
};

/// Where a capture stands: the graph, and the nodes that what comes next depends on.
struct CapturePoint {
  std::shared_ptr<Graph> graph;
  std::set<size_t> frontier;
};

/// Work waits in the queue until something needs its result, so a missing wait shows.
struct Stream {
  /// Runs until `count` items have run since the stream was made.
  void runUntil(uint64_t count);
  uint64_t submitted() const { return started + queue.size(); }

  std::deque<Work> queue;
  uint64_t started = 0;
  /// It takes turns with the default stream.
  bool blocking = false;
  CapturePoint capture;
};

struct Event {
  bool timed = true;
  /// Its last record.
  std::shared_ptr<Stream> stream;
  uint64_t position = 0;
  std::shared_ptr<std::optional<std::chrono::steady_clock::time_point>> time;
  CapturePoint capture;
};

struct Context {
  Context(const Settings &settings, int ordinal)
      : settings(settings), ordinal(ordinal), random(settings.seed) {}

  /// Null means the default stream.
  const std::shared_ptr<Stream> &stream(const Stream *handle) const;
  void submit(const Stream *handle, Work work);
  void synchronize(const Stream *handle);
  void synchronizeAll();
  /// For calls that wait for the device, or might.
  void forbidCapture();
  /// Checks the arguments, and copies the parameters.
  Work prepareLaunch(const KernelNodeParams &parameters);

  Settings settings;
  /// Its device.
  int ordinal;
  /// How often it is retained, if it is the device's primary context.
  unsigned retained = 0;
  Random random;
  GlobalMemory global;
  SharedMemory shared;
  Handles<Module> modules;
  Handles<Function> functions;
  Handles<Stream> streams;
  Handles<Event> events;
  Handles<Graph> graphs, executables;
  /// In the order of their making, which starts with the default stream. Destroyed ones stay.
  std::vector<std::shared_ptr<Stream>> allStreams{std::make_shared<Stream>()};
  /// The kernels that have counted something.
  std::vector<std::shared_ptr<Kernel>> counted;
  /// After a kernel has failed, every call does.
  Status failure = Status::Success;
};

/// Runs one call with the calling thread's context, and turns a Fault into a message and a status.
Status withContext(const char *call, const std::function<void(Context &)> &body);

inline void require(bool holds, const char *rule) {
  if (!holds)
    fail(Status::InvalidValue, "{}", rule);
}

template <typename T> T &output(T *pointer) {
  require(pointer, "the pointer for the result is null");
  return *pointer;
}

} // namespace ptxsim
