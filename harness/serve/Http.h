// An HTTP server with a limit on all that a client can make it hold: connections, bytes and time.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>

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
  /// False once the client has gone.
  using Write = std::function<bool(std::string_view)>;

  int status = 200;
  /// JSON.
  std::string body;
  /// If set, it writes server-sent events in place of the body.
  std::function<void(const Write &)> events;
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
  int64_t maxConnections = 64;
};

/// A connection has a thread of its own, and serves one request.
class HttpServer {
public:
  /// Starts to serve, or throws if it cannot listen.
  HttpServer(const HttpOptions &options, HttpHandlers handlers);
  /// Waits for the handlers to return, but not for slow clients.
  ~HttpServer();

  int port() const;
  /// Takes no more connections.
  void stopListening();

private:
  class Listener;
  std::unique_ptr<Listener> listener;
};

} // namespace nc
