// An HTTP server with a limit on all that a client can make it hold: connections, bytes and time.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace nc {

struct HttpRequest {
  std::string method;
  std::string path;
  std::string authorization;
  std::string body;
  /// Whether the client has closed the connection. It stays valid while the reply streams.
  std::function<bool()> clientLeft;
};

struct HttpReply {
  int status = 200;
  /// JSON.
  std::string body;
  /// If set, the reply is a stream of server-sent events. It waits for more, and gives none at the
  /// end.
  std::function<std::string()> nextEvents;
};

/// Called on many threads at once.
struct HttpHandlers {
  /// Sees a request before its body is read, and may answer it.
  std::function<std::optional<HttpReply>(const HttpRequest &)> screen;
  /// Answers a POST that passed.
  std::function<HttpReply(const HttpRequest &)> post;
  /// The body of a refusal.
  std::function<std::string(int status, const std::string &message)> describe;
};

struct HttpOptions {
  std::string host = "127.0.0.1";
  /// 0 takes any that is free.
  int port = 8000;
  int64_t maxBodyBytes = 1 << 20;
  /// Requests that the handlers may keep waiting at once.
  int64_t maxAnswering = 64;
  /// Names that `Host` and `Origin` may hold, beside this machine's loopback.
  std::vector<std::string> allowedHosts;
};

/// A connection has a thread of its own, and serves one request.
class HttpServer {
public:
  /// Starts to serve, or throws if it cannot listen.
  HttpServer(const HttpOptions &options, HttpHandlers handlers);
  /// Waits for the handlers to return, but only briefly for slow clients.
  ~HttpServer();

  int port() const;
  /// Takes no more connections.
  void stopListening();

private:
  class Listener;
  std::unique_ptr<Listener> listener;
};

} // namespace nc
