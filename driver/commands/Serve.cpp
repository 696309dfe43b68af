// `ncc serve`.
#include "driver/commands/Infer.h"
#include "harness/data/hf/Pipeline.h"
#include "harness/train/Checkpoint.h"
#include "harness/train/StopSignal.h"

#include <filesystem>
#include <malloc.h>
#include <sys/resource.h>

namespace nc {

/// The name of the run's folder, rather than of a step in it.
static std::string nameOf(const std::string &checkpoint) {
  std::filesystem::path path = std::filesystem::canonical(checkpoint);
  return (stepOf(path) ? path.parent_path() : path).filename();
}

/// Completions need no template, so one that cannot run does not stop the server.
static void startChatTemplate(const Tokenizer &tokenizer) {
  try {
    if (const hf::Pipeline *pipeline = tokenizer.huggingFace();
        pipeline && pipeline->hasChatTemplate())
      pipeline->chatTemplate().start();
  } catch (const Error &error) {
    std::fprintf(stderr, "ncc: warning: chats will fail: %s\n", error.what());
  }
}

void serveCommand(const InferOptions &model, ServeOptions options) {
  ServerOptions &server = options.server;
  if (server.apiKey && server.apiKey->empty())
    throw UsageError("the API key is empty");
  if (const auto &key = server.apiKey;
      key && (key->starts_with(' ') || key->ends_with(' ') ||
              std::ranges::any_of(*key, [](unsigned char c) { return std::iscntrl(c); })))
    throw UsageError("no header can carry the API key: it has a control character, such as a line "
                     "end, or a space at one end");
  for (const std::string &name : server.http.allowedHosts)
    if (name.empty() || name.find_first_of("/*, ") != std::string::npos)
      throw UsageError("--allow-host takes one name, such as llm.example.com, not '" + name + "'");
  if (server.http.host.empty())
    throw UsageError("--host takes an address, such as 127.0.0.1 or 0.0.0.0");
  // Otherwise each connection's thread may keep a heap of its own, and large blocks stay in them.
  mallopt(M_ARENA_MAX, 1);
  mallopt(M_MMAP_THRESHOLD, 256 << 10);
  // Each connection is an open file, and the usual soft limit is 1024.
  if (rlimit files{}; getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
  }

  OpenCheckpoint checkpoint(model, doublingUpTo(options.batch), options.batch);
  checkpoint.decoder().claimMemory();
  Engine engine(checkpoint.decoder(), checkpoint.tokenizer, options.engine);
  if (server.modelName.empty())
    server.modelName = nameOf(checkpoint.folder);
  auto announce = [&](int port) {
    const std::string &host = server.http.host;
    std::string shown = host.find(':') == std::string::npos ? host : "[" + host + "]";
    std::fprintf(stderr,
                 "Serving %s at http://%s:%d/v1, with a context of %ld and a cache of %ld tokens\n",
                 server.modelName.c_str(), shown.c_str(), port, engine.limits.context,
                 engine.limits.pages * PageTokens);
    startChatTemplate(engine.tokenizer);
  };
  StopSignal signal;
  serve(engine, server, announce, [&] { return signal.received() != 0; });
}

} // namespace nc
