// libmicrohttpd owns the connections and their threads. It limits only how long a client is silent,
// so the deadline for a whole request is kept here.
#include "harness/serve/Http.h"

#include "harness/serve/Hosts.h"
#include "runtime/support/Clock.h"
#include "runtime/support/Error.h"

#include <condition_variable>
#include <cstring>
#include <fmt/core.h>
#include <map>
#include <microhttpd.h>
#include <mutex>
#include <netdb.h>
#include <poll.h>
#include <thread>
#include <unistd.h>
#include <utility>
#include <zlib.h>

namespace nc {
namespace {

constexpr size_t MaxHeaderBytes = 32 << 10;
/// The library's memory for a connection. It refuses a head that does not fit, in its own words.
constexpr size_t ConnectionBytes = 256 << 10;
/// To send a whole request, and to take each write.
constexpr unsigned ClientSeconds = 30;
/// To finish sending a request that was refused, and to take a reply once the server stops.
constexpr int LingerSeconds = 2;
/// Connections whose request is not yet whole.
constexpr size_t MaxArriving = 512;

/// Cuts off a connection whose request is late, and the oldest when there are too many. Idle
/// connections thus never keep a new one out.
class Arrivals {
public:
  /// The ticket is for `remove`, which must come before the socket is closed.
  uint64_t add(int socket) {
    std::lock_guard lock(mutex);
    if (waiting.size() == MaxArriving)
      cutOffOldest();
    waiting[++lastTicket] = {socket, nanoseconds()};
    return lastTicket;
  }

  void remove(uint64_t ticket) {
    std::lock_guard lock(mutex);
    waiting.erase(ticket);
  }

private:
  struct Arrival {
    int socket;
    int64_t since;
  };

  void cutOffOldest() {
    shutdown(waiting.begin()->second.socket, SHUT_RDWR);
    waiting.erase(waiting.begin());
  }

  void keepDeadlines(const std::stop_token &stop) {
    std::condition_variable_any timer;
    for (std::unique_lock lock(mutex); !stop.stop_requested();) {
      while (!waiting.empty() && secondsSince(waiting.begin()->second.since) >= ClientSeconds)
        cutOffOldest();
      timer.wait_for(lock, stop, std::chrono::milliseconds(250), [] { return false; });
    }
  }

  std::mutex mutex;
  std::map<uint64_t, Arrival> waiting;
  uint64_t lastTicket = 0;
  std::jthread clock{[this](const std::stop_token &stop) { keepDeadlines(stop); }};
};

/// The time that the model takes is not the client's silence.
class TimeoutPause {
public:
  explicit TimeoutPause(MHD_Connection *handle) : handle(handle) { set(0); }
  ~TimeoutPause() { set(ClientSeconds); }

private:
  void set(unsigned seconds) const {
    MHD_set_connection_option(handle, MHD_CONNECTION_OPTION_TIMEOUT, seconds);
  }

  MHD_Connection *handle;
};

struct Connection {
  static Connection &of(MHD_Connection *handle) {
    return *static_cast<Connection *>(
        MHD_get_connection_info(handle, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context);
  }

  /// Every value that the request gives for a header.
  std::vector<std::string> headers(std::string_view name) const {
    std::pair<std::string_view, std::vector<std::string>> search{name, {}};
    auto visit = [](void *context, MHD_ValueKind, const char *key, const char *value) {
      auto &[wanted, found] = *static_cast<decltype(search) *>(context);
      if (std::string_view text = value ? value : ""; isSameName(key, wanted))
        found.emplace_back(text.substr(0, text.find_last_not_of(" \t") + 1));
      return MHD_YES;
    };
    MHD_get_connection_values(handle, MHD_HEADER_KIND, visit, &search);
    return search.second;
  }

  std::string header(std::string_view name) const {
    std::vector<std::string> all = headers(name);
    return all.empty() ? "" : all.front();
  }

  bool isReady(short event, int milliseconds) const {
    pollfd wanted{socket, event, 0};
    return poll(&wanted, 1, milliseconds) > 0;
  }

  /// Closing with bytes unread would reset the connection, and the client could lose the reply.
  void linger() const {
    shutdown(socket, SHUT_WR);
    char unread[16384];
    for (int64_t since = nanoseconds(); secondsSince(since) < LingerSeconds;)
      if (isReady(POLLIN, 100) && recv(socket, unread, sizeof unread, 0) <= 0)
        return;
  }

  static ssize_t stream(void *context, uint64_t, char *to, size_t room) noexcept {
    auto &self = *static_cast<Connection *>(context);
    if (self.unsent.empty())
      try {
        TimeoutPause pause(self.handle);
        self.reply.body = self.reply.nextEvents();
        self.unsent = self.reply.body;
      } catch (const std::exception &) {
        return MHD_CONTENT_READER_END_WITH_ERROR;
      }
    size_t count = self.unsent.copy(to, room);
    self.unsent.remove_prefix(count);
    return count > 0 ? static_cast<ssize_t>(count) : MHD_CONTENT_READER_END_OF_STREAM;
  }

  MHD_Result send(HttpReply given) {
    reply = std::move(given);
    MHD_Response *response =
        reply.nextEvents
            ? MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, 16384, stream, this, nullptr)
            : MHD_create_response_from_buffer(reply.body.size(), reply.body.data(),
                                              MHD_RESPMEM_PERSISTENT);
    if (!response)
      return MHD_NO;
    MHD_add_response_header(response, "Content-Type",
                            reply.nextEvents ? "text/event-stream" : "application/json");
    MHD_add_response_header(response, "Cache-Control", "no-cache");
    MHD_add_response_header(response, "Connection", "close");
    MHD_Result result = MHD_queue_response(handle, reply.status, response);
    MHD_destroy_response(response);
    return result;
  }

  MHD_Connection *handle;
  int socket;
  uint64_t ticket;
  HttpRequest request;
  bool isTooLarge = false, isWhole = false;
  /// Held from the end of the request to that of the reply.
  std::shared_ptr<void> answering;
  HttpReply reply;
  std::string_view unsent;
};

/// Takes gzip and zlib's own format, and stops soon after `most` bytes. Nothing if it is damaged.
std::optional<std::string> inflated(std::string &packed, size_t most) {
  z_stream stream{.next_in = reinterpret_cast<Bytef *>(packed.data()),
                  .avail_in = static_cast<uInt>(packed.size())};
  std::string text;
  int status = inflateInit2(&stream, MAX_WBITS + 32);
  while (status == Z_OK && text.size() <= most) {
    char piece[16384];
    stream.next_out = reinterpret_cast<Bytef *>(piece);
    stream.avail_out = sizeof piece;
    status = inflate(&stream, Z_NO_FLUSH);
    text.append(piece, sizeof piece - stream.avail_out);
  }
  inflateEnd(&stream);
  bool isWhole = status == Z_STREAM_END && stream.avail_in == 0;
  return isWhole || text.size() > most ? std::optional(text) : std::nullopt;
}

} // namespace

class HttpServer::Listener {
public:
  Listener(HttpOptions given, HttpHandlers givenHandlers)
      : options(std::move(given)), handlers(std::move(givenHandlers)) {
    addrinfo wanted{.ai_socktype = SOCK_STREAM}, *found = nullptr;
    std::string cause = "there is no such host";
    if (getaddrinfo(options.host.c_str(), std::to_string(options.port).c_str(), &wanted, &found) ==
        0) {
      for (const addrinfo *address = found; address && !daemon; address = address->ai_next)
        if (!listenOn(*address))
          cause = std::strerror(errno);
      freeaddrinfo(found);
    }
    if (!daemon)
      throw Error(
          fmt::format("cannot listen on {} port {}: {}", options.host, options.port, cause));
  }

  ~Listener() {
    stopListening();
    for (int64_t since = nanoseconds();
         answering.use_count() > 1 && secondsSince(since) < LingerSeconds;)
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
    MHD_stop_daemon(daemon);
    close(quiesced);
  }

  int port() const { return MHD_get_daemon_info(daemon, MHD_DAEMON_INFO_BIND_PORT)->port; }

  void stopListening() {
    if (quiesced != MHD_INVALID_SOCKET)
      return;
    // It may be closed only once the library's threads have ended.
    quiesced = MHD_quiesce_daemon(daemon);
    shutdown(quiesced, SHUT_RDWR);
  }

private:
  bool listenOn(const addrinfo &address) {
    char numbers[NI_MAXHOST] = {};
    getnameinfo(address.ai_addr, address.ai_addrlen, numbers, sizeof numbers, nullptr, 0,
                NI_NUMERICHOST);
    trusted = {options.allowedHosts, !isLoopbackAddress(numbers)};
    trusted.names.push_back(options.host);
    unsigned flags = MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC |
                     (address.ai_family == AF_INET6 ? MHD_USE_DUAL_STACK : MHD_NO_FLAG);
    // A connection that has been cut off or refused counts until its thread has ended.
    auto connections = static_cast<unsigned>(options.maxAnswering + 2 * MaxArriving);
    daemon = MHD_start_daemon(flags, options.port, nullptr, nullptr, onRequest, this, //
                              MHD_OPTION_SOCK_ADDR, address.ai_addr,                  //
                              MHD_OPTION_CONNECTION_LIMIT, connections,               //
                              MHD_OPTION_CONNECTION_MEMORY_LIMIT, ConnectionBytes,    //
                              MHD_OPTION_CONNECTION_TIMEOUT, ClientSeconds,           //
                              MHD_OPTION_NOTIFY_CONNECTION, onConnection, this,       //
                              MHD_OPTION_NOTIFY_COMPLETED, onCompleted, this, MHD_OPTION_END);
    return daemon != nullptr;
  }

  static void onConnection(void *context, MHD_Connection *handle, void **state,
                           MHD_ConnectionNotificationCode event) {
    Arrivals &arrivals = static_cast<Listener *>(context)->arrivals;
    if (event == MHD_CONNECTION_NOTIFY_STARTED) {
      int socket = MHD_get_connection_info(handle, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
      *state = new Connection{handle, socket, arrivals.add(socket)};
      return;
    }
    std::unique_ptr<Connection> closed(static_cast<Connection *>(*state));
    arrivals.remove(closed->ticket);
  }

  /// Called with the head, then with each piece of the body, and then with none.
  static MHD_Result onRequest(void *context, MHD_Connection *handle, const char *path,
                              const char *method, const char *, const char *piece, size_t *size,
                              void **seen) noexcept {
    auto &self = *static_cast<Listener *>(context);
    Connection &connection = Connection::of(handle);
    try {
      if (!std::exchange(*seen, &connection))
        return self.takeHead(connection, method, path);
      if (*size > 0)
        return self.takePiece(connection, {piece, std::exchange(*size, 0)});
      connection.isWhole = true;
      self.beginAnswer(connection);
      TimeoutPause pause(handle);
      return connection.send(self.post(connection));
    } catch (const std::exception &) {
      return connection.send(self.refusal(500, "the server failed"));
    }
  }

  static void onCompleted(void *, MHD_Connection *handle, void **,
                          MHD_RequestTerminationCode outcome) {
    Connection &connection = Connection::of(handle);
    connection.reply = {};
    connection.answering.reset();
    if (outcome == MHD_REQUEST_TERMINATED_COMPLETED_OK && !connection.isWhole)
      connection.linger();
  }

  MHD_Result takeHead(Connection &connection, const char *method, const char *path) {
    connection.request = {method, path, connection.header("Authorization"), "",
                          [&connection] { return connection.isReady(POLLRDHUP, 0); }};
    std::optional<HttpReply> reply = screen(connection);
    return reply ? connection.send(std::move(*reply)) : MHD_YES;
  }

  /// The library takes no reply in the middle of a body, so the rest of a large one is dropped.
  MHD_Result takePiece(Connection &connection, std::string_view piece) const {
    std::string &body = connection.request.body;
    connection.isTooLarge |= std::cmp_greater(body.size() + piece.size(), options.maxBodyBytes);
    if (!connection.isTooLarge)
      body += piece;
    return MHD_YES;
  }

  void beginAnswer(Connection &connection) {
    arrivals.remove(connection.ticket);
    connection.answering = answering;
  }

  HttpReply refusal(int status, const std::string &message) const {
    return {status, handlers.describe(status, message)};
  }

  HttpReply tooLarge() const {
    return refusal(413, fmt::format("the body is larger than {} bytes", options.maxBodyBytes));
  }

  HttpReply foreign(const char *header, const std::string &value) const {
    return refusal(403, fmt::format("the {} '{}' is not this server's; --allow-host names others",
                                    header, value.substr(0, 100)));
  }

  std::optional<HttpReply> screen(const Connection &connection) const {
    if (MHD_get_connection_info(connection.handle, MHD_CONNECTION_INFO_REQUEST_HEADER_SIZE)
            ->header_size > MaxHeaderBytes)
      return refusal(400, fmt::format("the headers are larger than {} bytes", MaxHeaderBytes));
    for (const std::string &host : connection.headers("Host"))
      if (!trusted.trustsHost(host))
        return foreign("Host", host);
    for (const std::string &origin : connection.headers("Origin"))
      if (!trusted.trustsOrigin(origin, connection.header("Host")))
        return foreign("Origin", origin);
    if (std::optional<HttpReply> reply = handlers.screen(connection.request))
      return reply;
    std::string length = connection.header("Content-Length");
    if (length.empty() && !isSameName(connection.header("Transfer-Encoding"), "chunked"))
      return refusal(411, "the request has no Content-Length");
    if (std::cmp_greater(std::strtoull(length.c_str(), nullptr, 10), options.maxBodyBytes))
      return tooLarge();
    return std::nullopt;
  }

  HttpReply post(Connection &connection) const {
    if (connection.isTooLarge)
      return tooLarge();
    std::string &body = connection.request.body;
    std::string encoding = connection.header("Content-Encoding");
    if (isSameName(encoding, "gzip") || isSameName(encoding, "deflate")) {
      std::optional<std::string> text = inflated(body, options.maxBodyBytes);
      if (!text)
        return refusal(400, "the body is cut off or damaged");
      if (std::ssize(*text) > options.maxBodyBytes)
        return tooLarge();
      body = std::move(*text);
    } else if (!encoding.empty() && !isSameName(encoding, "identity")) {
      return refusal(415, "a body may be compressed only with gzip or deflate");
    }
    return handlers.post(connection.request);
  }

  HttpOptions options;
  HttpHandlers handlers;
  TrustedHosts trusted;
  Arrivals arrivals;
  /// Its other owners are the connections that are being answered.
  const std::shared_ptr<void> answering = std::make_shared<char>();
  MHD_Daemon *daemon = nullptr;
  MHD_socket quiesced = MHD_INVALID_SOCKET;
};

HttpServer::HttpServer(const HttpOptions &options, HttpHandlers handlers)
    : listener(std::make_unique<Listener>(options, std::move(handlers))) {}
HttpServer::~HttpServer() = default;

int HttpServer::port() const { return listener->port(); }
void HttpServer::stopListening() { listener->stopListening(); }

} // namespace nc
