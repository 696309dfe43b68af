// Serves one model on OpenAI's routes.
#pragma once

#include "harness/serve/Engine.h"
#include "harness/serve/Http.h"

namespace nc {

struct ServerOptions {
  HttpOptions http;
  std::string modelName;
  /// If set, every route but /health needs it as a bearer token.
  std::optional<std::string> apiKey;
  /// Sequences that may wait beyond those of the batch.
  int64_t maxQueue = 256;
  /// Whether requests without a `cache_salt` reuse each other's prefixes, which tells each client
  /// what the others have sent.
  bool sharesCache = false;
  /// How long requests may run on once the server is told to stop.
  double graceSeconds = 3;
};

/// Runs the engine on this thread until `stopping` says so. `listening` is given the port.
void serve(Engine &engine, const ServerOptions &options, const std::function<void(int)> &listening,
           const std::function<bool()> &stopping);

} // namespace nc
