// `ncc sample`, `ncc serve` and `ncc eval`.
#pragma once

#include "driver/commands/OpenCheckpoint.h"
#include "harness/data/Documents.h"
#include "harness/serve/Server.h"

namespace nc {

struct SampleOptions {
  std::string prompt;
  std::optional<std::string> promptIds;
  bool chat = false;
  std::string system;
  int64_t samples = 1;
  int64_t maxTokens = 256;
  Sampling sampling;
  EngineOptions engine;
  std::vector<std::string> stops;
  bool ignoreEos = false;
  bool slide = false;
  bool printIds = false;
  bool stats = false;
  bool profile = false;
};

struct ServeOptions {
  ServerOptions server;
  EngineOptions engine;
  int64_t batch = 16;
};

struct EvalOptions {
  TextFiles data;
  int64_t maxTokens = INT32_MAX;
};

void sampleCommand(InferOptions model, SampleOptions options);
void serveCommand(const InferOptions &model, ServeOptions options);
void evalCommand(InferOptions model, const EvalOptions &options);

} // namespace nc
