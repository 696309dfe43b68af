// What python/ncc/generation.py calls: the engine, on weights that the caller holds.
#include "harness/capi/Answer.h"
#include "harness/serve/Engine.h"
#include "runtime/Machine.h"
#include "runtime/format/ArtifactFile.h"
#include "runtime/support/Clock.h"

using namespace nc;

namespace {

struct Weight {
  const char *name;
  void *data;
  size_t bytes;
};

struct Request {
  int64_t maxTokens, scoresFrom;
  double temperature;
  int64_t topK;
  double topP;
  uint64_t seed, stream;
};

/// A token of the request with this stream, or its end.
struct Event {
  enum class Kind : uint8_t { Token, ForcedToken, EndToken, Done };
  uint64_t stream;
  uint32_t id;
  float logprob;
  Kind kind;
  bool isGreedy;
};

struct LiveDecoder {
  LiveDecoder(const char *path, int64_t threads, int64_t sequences)
      : artifact(readArtifact(path)), session(artifact, createExecutor(artifact, {threads})),
        decoder(createDecoder(artifact, session, sequences, 0)) {}

  /// The CPU reads the caller's memory itself.
  void lend(const Entry &entry, const Weight &weight) {
    std::optional<size_t> index = findTensor(entry.arguments, weight.name);
    if (!index)
      return;
    const TensorInfo &info = entry.arguments[*index];
    if (weight.bytes != byteCount(info))
      throw Error("forward takes '" + info.name + "' as " + describe(info.type, info.shape));
    if (isForCpu(artifact))
      session.borrow(entry, *index, weight.data);
    else
      session.set(entry, *index,
                  {info.type, info.shape, {static_cast<char *>(weight.data), weight.bytes}});
  }

  void note(uint64_t stream, const Piece &piece) {
    using Kind = Event::Kind;
    if (piece.end == Piece::End::NotFinite)
      throw Error("the model's logits are not finite");
    if (piece.score)
      events.push_back({stream, piece.endId.value_or(piece.id.value_or(0)), piece.score->logprob,
                        piece.endId      ? Kind::EndToken
                        : piece.isForced ? Kind::ForcedToken
                                         : Kind::Token,
                        piece.score->isGreedy});
    if (piece.end != Piece::End::No) {
      events.push_back({.stream = stream, .kind = Kind::Done});
      hasRoom = true;
    }
  }

  Engine &begun() {
    if (!engine)
      throw Error("the decoder has no weights");
    return *engine;
  }

  Artifact artifact;
  Session session;
  std::unique_ptr<Decoder> decoder;
  std::optional<Engine> engine;
  std::vector<Event> events;
  /// Whether a request has ended since the caller last looked.
  bool hasRoom = false;
};

} // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

/// Gives the context, and whether it has a cache.
bool ncc_decoder_open(const char *path, int64_t threads, int64_t sequences, LiveDecoder **opened,
                      Answer *answer) {
  return answer->with([&] {
    const LiveDecoder &live = *(*opened = new LiveDecoder(path, threads, sequences));
    return std::vector<int64_t>{live.decoder->limits().context,
                                findEntry(live.artifact, "forward") == nullptr};
  });
}

void ncc_decoder_close(LiveDecoder *live) { delete live; }

/// Drops all requests and pages, and starts on these weights, which must stay until the last step.
/// The tokenizer may be null, and with null `endIds` its own count.
bool ncc_decoder_begin(LiveDecoder *live, const Weight *weights, size_t weightCount,
                       const Tokenizer *tokenizer, const uint32_t *endIds, size_t endCount,
                       bool calculates, Answer *answer) {
  return answer->with([&] {
    live->engine.reset();
    live->events.clear();
    live->decoder->load([&](const Entry &entry) {
      for (const Weight &weight : std::span(weights, weightCount))
        live->lend(entry, weight);
    });
    EngineOptions options{.calculates = calculates, .isOffline = true};
    if (endIds)
      options.endIds.emplace(endIds, endIds + endCount);
    live->engine.emplace(*live->decoder, tokenizer ? *tokenizer : Tokenizer(), options);
    return std::string();
  });
}

bool ncc_decoder_add(LiveDecoder *live, const uint32_t *ids, size_t count, const Request *request,
                     Answer *answer) {
  return answer->with([&] {
    uint64_t stream = request->stream;
    live->begun().add({.prompt = {ids, ids + count},
                       .maxTokens = request->maxTokens,
                       .sampling = {.temperature = request->temperature,
                                    .topK = request->topK,
                                    .topP = request->topP,
                                    .seed = request->seed,
                                    .stream = stream},
                       .scores = 0,
                       .scoresFrom = request->scoresFrom,
                       .take = [=](const Piece &piece) { live->note(stream, piece); }});
    return std::string();
  });
}

/// Gives the events so far. It returns once a request has ended, and often enough for Ctrl-C.
bool ncc_decoder_run(LiveDecoder *live, Answer *answer) {
  return answer->with([&] {
    live->hasRoom = false;
    for (int64_t start = nanoseconds();
         live->begun().step() && !live->hasRoom && secondsSince(start) < 0.1;) {
    }
    return std::exchange(live->events, {});
  });
}
}
// NOLINTEND(readability-identifier-naming)
