// Streams, events and graphs.
#include "test/ptxsim/driver/Context.h"

namespace ptxsim {
namespace {

[[noreturn]] void spoil(Graph &graph, Status status, const char *why) {
  graph.invalidated = true;
  throw Fault(status, why);
}

/// Work that waits for all that `stream` has been given so far.
Work waitFor(const std::shared_ptr<Stream> &stream) {
  return [stream, count = stream->submitted()] { stream->runUntil(count); };
}

GraphNode &addNode(Graph &graph, Work work, std::set<size_t> dependencies) {
  return graph.nodes.emplace_back(
      GraphNode{std::move(work), graph.nodes.size(), std::move(dependencies)});
}

/// Of the nodes that are ready, the newest runs first, or with a seed any, so a missing edge shows.
void runGraph(Context &context, const Graph &graph) {
  std::vector<size_t> ready, missing;
  std::vector<std::vector<size_t>> users(graph.nodes.size());
  for (const GraphNode &node : graph.nodes) {
    missing.push_back(node.dependencies.size());
    for (size_t dependency : node.dependencies)
      users[dependency].push_back(node.index);
    if (node.dependencies.empty())
      ready.push_back(node.index);
  }
  while (!ready.empty()) {
    auto next = context.settings.seed ? ready.begin() + context.random.below(ready.size())
                                      : std::ranges::max_element(ready);
    size_t index = *next;
    ready.erase(next);
    graph.nodes[index].work();
    for (size_t user : users[index])
      if (!--missing[user])
        ready.push_back(user);
  }
}

Event &uncaptured(Context &context, Event *event) {
  if (context.events[event]->capture.graph)
    fail(Status::CapturedEvent, "the event was last recorded in a capture");
  return *event;
}

} // namespace

void Stream::runUntil(uint64_t count) {
  while (started < count) {
    Work work = std::move(queue.front());
    queue.pop_front();
    ++started;
    work();
  }
}

const std::shared_ptr<Stream> &Context::stream(const Stream *handle) const {
  // 1 is CU_STREAM_LEGACY.
  return reinterpret_cast<uintptr_t>(handle) <= 1 ? allStreams[0] : streams[handle];
}

void Context::submit(const Stream *handle, Work work) {
  Stream &target = *stream(handle);
  if (Graph *graph = target.capture.graph.get()) {
    if (graph->invalidated)
      fail(Status::CaptureInvalidated, "an earlier error ended the capture");
    target.capture.frontier = {addNode(*graph, std::move(work), target.capture.frontier).index};
    return;
  }
  for (const std::shared_ptr<Stream> &other : allStreams) {
    bool ordered = other == allStreams[0] ? target.blocking
                                          : other->blocking && &target == allStreams[0].get();
    if (ordered && other->capture.graph)
      spoil(*other->capture.graph, Status::CaptureUnsupported,
            "the default stream would wait for one that is capturing");
    if (ordered && !other->queue.empty())
      target.queue.push_back(waitFor(other));
  }
  target.queue.push_back(std::move(work));
  // With a seed some work runs early, which shows a missing wait in the other direction.
  if (settings.seed && !random.below(4))
    target.runUntil(target.submitted());
}

void Context::synchronize(const Stream *handle) {
  Stream &target = *stream(handle);
  if (target.capture.graph)
    spoil(*target.capture.graph, Status::CaptureUnsupported, "the stream is capturing");
  submit(handle, [] {});
  target.runUntil(target.submitted());
}

void Context::forbidCapture() {
  for (const std::shared_ptr<Stream> &stream : allStreams)
    if (stream->capture.graph)
      spoil(*stream->capture.graph, Status::CaptureUnsupported, "a stream is capturing");
}

void Context::synchronizeAll() {
  forbidCapture();
  for (const std::shared_ptr<Stream> &stream : allStreams)
    stream->runUntil(stream->submitted());
}

Status cuStreamCreate(Stream **stream, unsigned flags) {
  return withContext(__func__, [&](Context &context) {
    require(flags <= 1, "unknown flags");
    output(stream) = context.streams.add();
    (*stream)->blocking = !flags;
    context.allStreams.push_back(context.streams[*stream]);
  });
}

Status cuStreamDestroy_v2(Stream *stream) {
  return withContext(__func__, [&](Context &context) {
    context.streams[stream]->capture = {};
    context.streams.remove(stream);
  });
}

Status cuStreamSynchronize(Stream *stream) {
  return withContext(__func__, [&](Context &context) { context.synchronize(stream); });
}

Status cuStreamQuery(Stream *stream) { return cuStreamSynchronize(stream); }

Status cuStreamWaitEvent(Stream *stream, Event *event, unsigned flags) {
  return withContext(__func__, [&](Context &context) {
    require(!flags, "flags are not simulated");
    CapturePoint &mine = context.stream(stream)->capture, &theirs = context.events[event]->capture;
    if (!theirs.graph && !event->stream)
      return;
    if (mine.graph && mine.graph != theirs.graph)
      spoil(*mine.graph, Status::CaptureIsolation, "the event is from outside the capture");
    if (!theirs.graph)
      return context.submit(
          stream, [other = event->stream, count = event->position] { other->runUntil(count); });
    if (!theirs.graph->origin)
      fail(Status::CapturedEvent, "the event is from a capture that has ended");
    mine.graph = theirs.graph;
    mine.frontier.insert(theirs.frontier.begin(), theirs.frontier.end());
  });
}

Status cuLaunchHostFunc(Stream *stream, void (*function)(void *), void *argument) {
  return withContext(__func__, [&](Context &context) {
    require(function, "the function is null");
    context.submit(stream, [=] { function(argument); });
  });
}

Status cuEventCreate(Event **event, unsigned flags) {
  return withContext(__func__, [&](Context &context) {
    constexpr unsigned DisableTiming = 2;
    require(flags < 4, "these flags are not simulated");
    output(event) = context.events.add();
    (*event)->timed = !(flags & DisableTiming);
  });
}

Status cuEventDestroy_v2(Event *event) {
  return withContext(__func__, [&](Context &context) { context.events.remove(event); });
}

Status cuEventRecord(Event *event, Stream *stream) {
  return withContext(__func__, [&](Context &context) {
    context.events[event]->capture = context.stream(stream)->capture;
    if (event->capture.graph)
      return;
    event->time = std::make_shared<decltype(event->time)::element_type>();
    context.submit(stream, [time = event->time] { *time = std::chrono::steady_clock::now(); });
    event->stream = context.stream(stream);
    event->position = event->stream->submitted();
  });
}

Status cuEventSynchronize(Event *event) {
  return withContext(__func__, [&](Context &context) {
    if (uncaptured(context, event).stream)
      event->stream->runUntil(event->position);
  });
}

Status cuEventQuery(Event *event) { return cuEventSynchronize(event); }

Status cuEventElapsedTime(float *milliseconds, Event *start, Event *end) {
  return withContext(__func__, [&](Context &context) {
    for (Event *event : {start, end}) {
      if (!uncaptured(context, event).timed || !event->time)
        fail(Status::InvalidHandle, "an event is not timed, or was never recorded");
      if (!*event->time)
        fail(Status::NotReady, "nothing has waited for the event");
    }
    output(milliseconds) =
        std::chrono::duration<float, std::milli>(**end->time - **start->time).count();
  });
}

Status cuEventElapsedTime_v2(float *milliseconds, Event *start, Event *end) {
  return cuEventElapsedTime(milliseconds, start, end);
}

Status cuStreamBeginCapture_v2(Stream *stream, int mode) {
  return withContext(__func__, [&](Context &context) {
    require(mode >= 0 && mode <= 2, "unknown mode");
    if (context.stream(stream) == context.allStreams[0])
      fail(Status::CaptureUnsupported, "the default stream cannot capture");
    if (stream->capture.graph)
      fail(Status::IllegalState, "the stream is already capturing");
    stream->capture = {std::make_shared<Graph>()};
    stream->capture.graph->origin = stream;
  });
}

Status cuStreamEndCapture(Stream *stream, Graph **graph) {
  return withContext(__func__, [&](Context &context) {
    output(graph) = nullptr;
    CapturePoint end = context.stream(stream)->capture;
    if (!end.graph)
      fail(Status::IllegalState, "the stream is not capturing");
    if (end.graph->origin != stream)
      spoil(*end.graph, Status::CaptureUnmatched, "the capture began in another stream");
    end.graph->origin = nullptr;
    for (const std::shared_ptr<Stream> &other : context.allStreams)
      if (other->capture.graph == end.graph)
        other->capture = {};
    if (end.graph->invalidated)
      fail(Status::CaptureInvalidated, "an earlier error ended the capture");
    for (const GraphNode &node : end.graph->nodes)
      end.frontier.insert(node.dependencies.begin(), node.dependencies.end());
    if (end.frontier.size() != end.graph->nodes.size())
      fail(Status::CaptureUnjoined, "the stream has not waited for all the captured work");
    *graph = context.graphs.add(end.graph);
  });
}

Status cuGraphCreate(Graph **graph, unsigned flags) {
  return withContext(__func__, [&](Context &context) {
    require(!flags, "the flags must be 0");
    output(graph) = context.graphs.add();
  });
}

Status cuGraphAddKernelNode_v2(GraphNode **node, Graph *graph, GraphNode *const *dependencies,
                               size_t count, const KernelNodeParams *parameters) {
  return withContext(__func__, [&](Context &context) {
    require(parameters && (dependencies || !count), "an argument is null");
    std::set<size_t> indices;
    for (const GraphNode &known : context.graphs[graph]->nodes)
      if (std::count(dependencies, dependencies + count, &known))
        indices.insert(known.index);
    require(indices.size() == count, "a dependency is repeated, or not of this graph");
    output(node) = &addNode(*graph, context.prepareLaunch(*parameters), std::move(indices));
  });
}

Status cuGraphInstantiateWithFlags(Graph **executable, Graph *graph, unsigned long long flags) {
  return withContext(__func__, [&](Context &context) {
    require(!flags, "flags are not simulated");
    output(executable) = context.executables.add(std::make_shared<Graph>(*context.graphs[graph]));
  });
}

Status cuGraphLaunch(Graph *executable, Stream *stream) {
  return withContext(__func__, [&](Context &context) {
    if (Graph *capturing = context.stream(stream)->capture.graph.get())
      spoil(*capturing, Status::CaptureUnsupported, "the stream is capturing");
    context.submit(
        stream, [&context, graph = context.executables[executable]] { runGraph(context, *graph); });
  });
}

Status cuGraphExecDestroy(Graph *executable) {
  return withContext(__func__, [&](Context &context) { context.executables.remove(executable); });
}

Status cuGraphDestroy(Graph *graph) {
  return withContext(__func__, [&](Context &context) { context.graphs.remove(graph); });
}

} // namespace ptxsim
