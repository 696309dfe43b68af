// Each connection's thread parses its request, posts it, and writes what comes back. The engine's
// thread never waits for a client.
#include "harness/serve/Server.h"

#include "harness/serve/ApiReply.h"
#include "harness/serve/Hosts.h"
#include "harness/serve/TokenRoutes.h"
#include "runtime/support/Clock.h"

#include <atomic>
#include <condition_variable>
#include <fmt/core.h>
#include <mutex>

namespace nc {
namespace {

/// How soon a waiting thread notices a lost client or a signal.
constexpr std::chrono::milliseconds Patience(50);

/// Items on their way from some threads to another.
template <typename Item> class Mailbox {
public:
  void post(Item item, bool wakes) {
    {
      std::lock_guard lock(mutex);
      items.push_back(std::move(item));
    }
    if (wakes)
      arrived.notify_one();
  }

  std::vector<Item> collect(std::chrono::milliseconds wait) {
    std::unique_lock lock(mutex);
    if (items.empty() && wait.count() > 0)
      arrived.wait_for(lock, wait);
    return std::exchange(items, {});
  }

private:
  std::mutex mutex;
  std::condition_variable arrived;
  std::vector<Item> items;
};

/// What a request's thread and the engine share.
struct Channel {
  Mailbox<std::pair<size_t, Piece>> pieces;
  std::atomic<bool> cancelled = false;
};

/// One request. However it ends, its sequences end with it.
class Exchange {
public:
  Exchange(const ApiRequest &request, const std::string &model, const Tokenizer &tokenizer,
           std::function<bool()> clientLeft)
      : reply(request, model, tokenizer), clientLeft(std::move(clientLeft)) {}
  ~Exchange() { channel->cancelled = true; }

  /// Waits for the next events of a stream, or for the body of any other reply. It is empty after
  /// the end, and if the client has gone. An error is thrown once, and is the end.
  std::string next() {
    if (std::exchange(ended, true))
      return {};
    std::string text;
    while (text.empty() && !reply.isComplete()) {
      for (const auto &[choice, piece] : channel->pieces.collect(Patience))
        text += reply.add(choice, piece);
      if (!reply.isComplete() && clientLeft())
        return {};
    }
    ended = reply.isComplete();
    return ended ? text + reply.finish() : text;
  }

  const std::shared_ptr<Channel> channel = std::make_shared<Channel>();

private:
  ApiReply reply;
  std::function<bool()> clientLeft;
  bool ended = false;
};

/// Takes the same time wherever the two differ.
bool isSameSecret(std::string_view given, std::string_view secret) {
  size_t difference = given.size() ^ secret.size();
  for (size_t i = 0; i < given.size(); ++i)
    difference |= static_cast<unsigned char>(given[i] ^ secret[i % secret.size()]);
  return difference == 0;
}

/// Empty if the header has another scheme.
std::string_view bearerToken(std::string_view authorization) {
  constexpr std::string_view Scheme = "Bearer ";
  size_t start = authorization.find_first_not_of(' ', Scheme.size());
  if (start == std::string_view::npos ||
      !isSameName(authorization.substr(0, Scheme.size()), Scheme))
    return {};
  return authorization.substr(start);
}

std::optional<Route> routeOf(const std::string &path) {
  if (path == "/v1/completions")
    return Route::Completions;
  return path == "/v1/chat/completions" ? std::optional(Route::Chat) : std::nullopt;
}

HttpReply refuse(const ApiError &error) { return {error.status, error.json()}; }

class Server {
public:
  Server(Engine &engine, const ServerOptions &options)
      : engine(engine), options(options), capacity(engine.limits.decodeRows + options.maxQueue) {}

  void run(const std::function<void(int)> &listening, const std::function<bool()> &stopping) {
    HttpOptions limits = options.http;
    limits.maxAnswering = capacity;
    HttpServer http(limits, {[this](const HttpRequest &request) { return screen(request); },
                             [this](const HttpRequest &request) { return post(request); },
                             [](int status, const std::string &message) {
                               return ApiError(status, message).json();
                             }});
    listening(http.port());
    // The handlers wait for their sequences, so these must end before `http` does.
    try {
      for (bool busy = false; !stopping();)
        busy = work(!busy);
      http.stopListening();
      for (int64_t start = nanoseconds();
           secondsSince(start) < options.graceSeconds && work(false);) {
      }
    } catch (...) {
      close();
      throw;
    }
    close();
  }

private:
  bool work(bool waits) {
    for (Generation &generation : inbox.collect(waits ? Patience : Patience.zero()))
      engine.add(std::move(generation));
    bool busy = engine.step();
    running = engine.runningCount();
    return busy;
  }

  void close() {
    std::lock_guard lock(admission);
    closed = true;
    for (Generation &generation : inbox.collect({}))
      generation.take({.end = Piece::End::Cancelled});
    engine.cancelAll();
  }

  std::optional<HttpReply> screen(const HttpRequest &request) const {
    const std::string &path = request.path;
    bool reads = request.method == "GET" || request.method == "HEAD";
    if (path == "/health" && reads) {
      int64_t all = load, started = std::min<int64_t>(running, all);
      return HttpReply{200, fmt::format(R"({{"status":"ok","running":{},"waiting":{}}})", started,
                                        all - started)};
    }
    if (options.apiKey && !isSameSecret(bearerToken(request.authorization), *options.apiKey))
      return refuse({401, "the API key is missing or wrong", "", "invalid_api_key"});
    bool lists = path == "/v1/models", describes = path == "/tokenizer_info";
    bool posts = routeOf(path) || path == "/tokenize" || path == "/detokenize";
    if (!lists && !describes && !posts && path != "/v1/models/" + options.modelName &&
        path != "/health")
      return refuse({404, "there is nothing at " + path.substr(0, 100), "",
                     path.starts_with("/v1/models/") ? "model_not_found" : "unknown_url"});
    if (posts ? request.method != "POST" : !reads)
      return refuse({405, path + " takes only " + (posts ? "POST" : "GET")});
    if (posts)
      return std::nullopt;
    if (describes)
      return HttpReply{200, describeTokenizer(engine.tokenizer)};
    return HttpReply{200, describeModel(options.modelName, created, engine.limits.context, lists)};
  }

  HttpReply post(const HttpRequest &http) {
    try {
      if (http.path == "/tokenize")
        return {200, tokenize(http.body, engine.tokenizer, engine.limits.context)};
      if (http.path == "/detokenize")
        return {200, detokenize(http.body, engine.tokenizer)};
      ApiRequest request =
          parseRequest(routeOf(http.path).value_or(Route::Completions), http.body, engine);
      auto exchange =
          std::make_shared<Exchange>(request, options.modelName, engine.tokenizer, http.clientLeft);
      submit(request, exchange->channel);
      if (request.streams)
        return {.nextEvents = [exchange] {
          try {
            return exchange->next();
          } catch (const ApiError &error) {
            return asEvent(error.json());
          }
        }};
      std::string body = exchange->next();
      return body.empty() ? refuse({400, "the client closed the connection"})
                          : HttpReply{200, body};
    } catch (const ApiError &error) {
      return refuse(error);
    }
  }

  void submit(ApiRequest &request, const std::shared_ptr<Channel> &channel) {
    std::lock_guard lock(admission);
    int64_t count = std::ssize(request.choices);
    if (closed)
      throw ApiError(503, "the server is shutting down");
    if (count > capacity)
      throw ApiError(400, fmt::format("the server takes at most {} choices at once", capacity),
                     "n");
    if (load + count > capacity)
      throw ApiError(429, "the queue is full; try again later", "", "queue_full");
    load += count;
    // The server cannot tell its clients apart, so only a secret of theirs links two requests.
    std::string scope = request.cacheSalt     ? "salt " + *request.cacheSalt
                        : options.sharesCache ? ""
                                              : fmt::format("request {}", ++requests);
    for (size_t index = 0; index < request.choices.size(); ++index) {
      Generation &choice = request.choices[index];
      choice.cacheScope = scope;
      choice.isCancelled = [channel] { return channel->cancelled.load(); };
      choice.take = [this, channel, index, streams = request.streams](const Piece &piece) {
        bool ends = piece.end != Piece::End::No;
        load -= ends ? 1 : 0;
        channel->pieces.post({index, piece}, streams || ends);
      };
      inbox.post(std::move(choice), true);
    }
  }

  Engine &engine;
  const ServerOptions &options;
  const int64_t capacity, created = std::time(nullptr);
  Mailbox<Generation> inbox;
  /// Guards `closed`, `requests`, and the rise of `load`.
  std::mutex admission;
  bool closed = false;
  uint64_t requests = 0;
  /// The sequences that have been accepted and have not ended, and those of them in the batch.
  std::atomic<int64_t> load = 0, running = 0;
};

} // namespace

void serve(Engine &engine, const ServerOptions &options, const std::function<void(int)> &listening,
           const std::function<bool()> &stopping) {
  Server(engine, options).run(listening, stopping);
}

} // namespace nc
