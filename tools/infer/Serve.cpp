// `ncc serve`.
#include "harness/Checkpoint.h"
#include "harness/StopSignal.h"
#include "tools/infer/Infer.h"

#include <filesystem>
#include <malloc.h>

namespace nc {

/// The name of the run's folder, rather than of a step in it.
static std::string nameOf(const std::string &checkpoint) {
  std::filesystem::path path = std::filesystem::canonical(checkpoint);
  return (stepOf(path) ? path.parent_path() : path).filename();
}

void serveCommand(const InferOptions &model, ServeOptions options) {
  ServerOptions &server = options.server;
  if (server.apiKey && server.apiKey->empty())
    throw UsageError("the API key is empty");
  if (server.http.host.empty())
    throw UsageError("--host takes an address, such as 127.0.0.1 or 0.0.0.0");
  // Otherwise each connection's thread may keep a heap of its own, and large blocks stay in them.
  mallopt(M_ARENA_MAX, 1);
  mallopt(M_MMAP_THRESHOLD, 256 << 10);

  OpenCheckpoint checkpoint(model, doublingUpTo(options.batch), options.batch);
  checkpoint.decoder().claimMemory();
  Engine engine(checkpoint.decoder(), checkpoint.tokenizer);
  if (server.modelName.empty())
    server.modelName = nameOf(checkpoint.folder);
  auto announce = [&](int port) {
    const std::string &host = server.http.host;
    std::string shown = host.find(':') == std::string::npos ? host : "[" + host + "]";
    std::fprintf(stderr,
                 "Serving %s at http://%s:%d/v1, with a context of %ld and a cache of %ld tokens\n",
                 server.modelName.c_str(), shown.c_str(), port, engine.limits.context,
                 engine.limits.pages * PageTokens);
  };
  StopSignal signal;
  serve(engine, server, announce, [&] { return signal.received() != 0; });
}

} // namespace nc
