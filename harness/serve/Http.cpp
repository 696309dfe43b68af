// cpp-httplib parses requests and writes replies. The connections are ours, since it limits neither
// their number nor the length of a header, and cannot tell a handler that its client has gone.
#include "harness/serve/Http.h"

#include "runtime/Clock.h"
#include "runtime/Error.h"

#include <cstring>
#include <httplib.h>
#include <poll.h>
#include <utility>

namespace nc {
namespace {

constexpr int64_t MaxHeaderBytes = 32 << 10;
/// To send a whole request, and to take each write.
constexpr double ClientSeconds = 30;
/// To finish sending a request that was refused.
constexpr double LingerSeconds = 2;
constexpr int PollMilliseconds = 50;

bool isReady(int socket, short events, int milliseconds) {
  pollfd wanted{socket, events, 0};
  return poll(&wanted, 1, milliseconds) > 0;
}

class Connection final : public httplib::Stream {
public:
  Connection(int descriptor, const std::atomic<bool> &closing)
      : descriptor(descriptor), closing(closing) {}

  /// Closing with bytes unread would reset the connection, and the client could lose the reply.
  ~Connection() override {
    shutdown(descriptor, SHUT_WR);
    for (int64_t since = nanoseconds(); receive(since, LingerSeconds) > 0;) {
    }
    close(descriptor);
  }

  bool is_readable() const override { return true; }
  bool is_writable() const override { return !broken; }
  void get_remote_ip_and_port(std::string &, int &) const override {}
  void get_local_ip_and_port(std::string &, int &) const override {}
  socket_t socket() const override { return descriptor; }

  ssize_t read(char *to, size_t size) override {
    if (allowedBytes <= 0)
      return -1;
    if (unread.empty()) {
      ssize_t count = receive(start, ClientSeconds);
      if (count <= 0)
        return count;
      unread = {buffer.data(), static_cast<size_t>(count)};
    }
    auto count = static_cast<ssize_t>(unread.copy(to, size));
    unread.remove_prefix(count);
    allowedBytes -= count;
    return count;
  }

  ssize_t write(const char *from, size_t size) override {
    int64_t since = nanoseconds();
    for (size_t done = 0; done < size && !broken;) {
      ssize_t count = send(descriptor, from + done, size - done, MSG_NOSIGNAL);
      if (count >= 0)
        done += count;
      else
        broken = (errno != EAGAIN && errno != EINTR) || !await(POLLOUT, since, ClientSeconds);
    }
    return broken ? -1 : static_cast<ssize_t>(size);
  }

  bool clientLeft() const { return broken || isReady(descriptor, POLLRDHUP, 0); }

  int64_t allowedBytes = MaxHeaderBytes;

private:
  bool await(short events, int64_t since, double seconds) const {
    while (!closing && secondsSince(since) < seconds)
      if (isReady(descriptor, events, PollMilliseconds))
        return true;
    return false;
  }

  ssize_t receive(int64_t since, double seconds) {
    return await(POLLIN, since, seconds) ? recv(descriptor, buffer.data(), buffer.size(), 0) : -1;
  }

  int descriptor;
  const std::atomic<bool> &closing;
  int64_t start = nanoseconds();
  std::array<char, 16384> buffer;
  std::string_view unread;
  bool broken = false;
};

thread_local Connection *current = nullptr;

HttpRequest headOf(const httplib::Request &request) {
  return {request.method, request.path, request.get_header_value("Authorization"), "",
          [connection = current] { return connection->clientLeft(); }};
}

void answer(HttpReply reply, httplib::Response &response) {
  response.status = reply.status;
  if (!reply.events)
    return response.set_content(reply.body, "application/json");
  response.set_header("Cache-Control", "no-cache");
  response.set_chunked_content_provider(
      "text/event-stream", [events = std::move(reply.events)](size_t, httplib::DataSink &sink) {
        // An empty chunk would end the reply.
        events([&](std::string_view text) {
          return text.empty() || sink.write(text.data(), text.size());
        });
        sink.done();
        return true;
      });
}

} // namespace

class HttpServer::Listener : httplib::Server {
public:
  Listener(HttpOptions given, HttpHandlers givenHandlers)
      : options(std::move(given)), handlers(std::move(givenHandlers)) {
    route();
    set_tcp_nodelay(true);
    // The default would let a second server share the port.
    set_socket_options([](socket_t socket) {
      int yes = 1;
      setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
    });
    errno = 0;
    if (options.port == 0)
      port = bind_to_any_port(options.host);
    else if (bind_to_port(options.host, options.port))
      port = options.port;
    if (port < 0)
      throw Error("cannot listen on " + options.host + " port " + std::to_string(options.port) +
                  ": " + (errno ? std::strerror(errno) : "there is no such host"));
    // The library's backlog is 5.
    ::listen(svr_sock_, SOMAXCONN);
    acceptor = std::thread([this] { acceptAll(); });
  }

  ~Listener() override {
    stopListening();
    closing = true;
    for (Worker &worker : workers)
      worker.thread.join();
  }

  void stopListening() {
    if (!listening.exchange(false))
      return;
    acceptor.join();
    // The library ends every stream once `svr_sock_` is invalid, so that stays as it is.
    close(svr_sock_);
  }

  int port = -1;

private:
  struct Worker {
    std::thread thread;
    std::atomic<bool> done = false;
  };

  HttpReply refusal(int status, const std::string &message) const {
    return {status, handlers.describe(status, message)};
  }

  HttpReply tooLarge() const {
    return refusal(413,
                   "the body is larger than " + std::to_string(options.maxBodyBytes) + " bytes");
  }

  std::optional<HttpReply> screen(const httplib::Request &request) const {
    if (std::optional<HttpReply> reply = handlers.screen(headOf(request)))
      return reply;
    if (!request.has_header("Content-Length") && !request.has_header("Transfer-Encoding"))
      return refusal(411, "the request has no Content-Length");
    if (std::cmp_greater(request.get_header_value<uint64_t>("Content-Length"),
                         options.maxBodyBytes))
      return tooLarge();
    return std::nullopt;
  }

  /// A body may be chunked or compressed, so its size is known only as it arrives.
  HttpReply post(const httplib::Request &request, const httplib::ContentReader &reader) const {
    HttpRequest whole = headOf(request);
    bool fits = true;
    bool complete = reader([&](const char *bytes, size_t size) {
      fits = std::cmp_less_equal(whole.body.size() + size, options.maxBodyBytes);
      whole.body.append(bytes, fits ? size : 0);
      return fits;
    });
    if (!fits || current->allowedBytes <= 0)
      return tooLarge();
    return complete ? handlers.post(whole) : refusal(400, "the body is cut off or damaged");
  }

  void route() {
    using httplib::Request, httplib::Response;
    set_pre_routing_handler([this](const Request &request, Response &response) {
      std::optional<HttpReply> reply = screen(request);
      if (reply)
        answer(*reply, response);
      return reply ? HandlerResponse::Handled : HandlerResponse::Unhandled;
    });
    Post(".*",
         [this](const Request &request, Response &response, const httplib::ContentReader &reader) {
           answer(post(request, reader), response);
         });
    set_error_handler(Handler([this](const Request &, Response &response) {
      if (response.body.empty())
        answer(refusal(response.status, "the request is not valid HTTP, or its head is too large"),
               response);
    }));
    set_exception_handler([this](const Request &, Response &response, const std::exception_ptr &) {
      answer(refusal(500, "the server failed"), response);
    });
  }

  void serve(int descriptor) noexcept {
    Connection connection(descriptor, closing);
    current = &connection;
    bool closed = false;
    try {
      process_request(connection, true, closed, [&](httplib::Request &request) {
        connection.allowedBytes = 2 * options.maxBodyBytes + MaxHeaderBytes;
        // Whatever a body calls itself, it is JSON; and replies are sent whole and as they are.
        request.headers.erase("Content-Type");
        request.headers.erase("Accept-Encoding");
        request.ranges.clear();
      });
    } catch (const std::exception &error) {
      std::fprintf(stderr, "a connection failed: %s\n", error.what());
    }
    current = nullptr;
  }

  /// At the limit, new connections wait in the system's backlog.
  void acceptAll() {
    while (listening) {
      workers.remove_if([](Worker &worker) {
        if (!worker.done)
          return false;
        worker.thread.join();
        return true;
      });
      bool hasRoom = std::ssize(workers) < options.maxConnections;
      if (hasRoom && !isReady(svr_sock_, POLLIN, PollMilliseconds))
        continue;
      if (!hasRoom || !acceptOne())
        std::this_thread::sleep_for(std::chrono::milliseconds(5));
    }
  }

  bool acceptOne() {
    int descriptor = accept4(svr_sock_, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (descriptor < 0)
      return false;
    Worker &worker = workers.emplace_back();
    try {
      worker.thread = std::thread([this, descriptor, &worker] {
        serve(descriptor);
        worker.done = true;
      });
      return true;
    } catch (const std::system_error &) {
      workers.pop_back();
      close(descriptor);
      return false;
    }
  }

  HttpOptions options;
  HttpHandlers handlers;
  std::atomic<bool> listening = true, closing = false;
  std::list<Worker> workers;
  std::thread acceptor;
};

HttpServer::HttpServer(const HttpOptions &options, HttpHandlers handlers)
    : listener(std::make_unique<Listener>(options, std::move(handlers))) {}
HttpServer::~HttpServer() = default;

int HttpServer::port() const { return listener->port; }
void HttpServer::stopListening() { listener->stopListening(); }

} // namespace nc
