// A checkpoint, compiled for decoding.
#pragma once

#include "driver/CompileOptions.h"
#include "harness/commands/Commands.h"
#include "harness/data/Tokenizer.h"
#include "harness/serve/Decoder.h"

namespace nc {

constexpr int64_t DefaultCacheBytes = int64_t{2} << 30;
/// The most tokens that a step can be asked to take.
constexpr int64_t MostRows = 1024;

struct InferOptions {
  /// Its model is CHECKPOINT.
  ModelRequest request;
  /// Each command sets `decoding.rows` and `decoding.sequences` itself.
  CompileOptions compile;
  /// By default the checkpoint's.
  std::string tokenizer;
  /// For a checkpoint that has none.
  std::optional<Tokenizer> fallbackTokenizer;
  bool uncached = false;
  Profile *profile = nullptr;
};

class OpenCheckpoint {
public:
  /// `rows` are the sizes of the steps to compile, and `sequences` sizes the cache.
  OpenCheckpoint(const InferOptions &options, std::vector<int64_t> rows, int64_t sequences);

  Decoder &decoder() { return *created; }
  const Artifact &artifact() const { return loaded.artifact; }
  Session &session() { return *opened; }

  const std::string folder;
  const Tokenizer tokenizer;

private:
  LoadedModel loaded;
  std::optional<Session> opened;
  std::unique_ptr<Decoder> created;
};

/// Asks for what decoding is derived from: `forward`, with a batch of one.
void askForOneRow(ModelRequest &request);

/// 1, 2, 4 and so on, and then `most`. A step of any number of rows wastes under half of one.
std::vector<int64_t> doublingUpTo(int64_t most);

} // namespace nc
