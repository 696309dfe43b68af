// The replies of OpenAI's completion routes.
#pragma once

#include "harness/serve/OpenAi.h"

#include <nlohmann/json_fwd.hpp>

namespace nc {

/// Gathers the pieces of one request's choices.
class ApiReply {
public:
  ApiReply(const ApiRequest &request, std::string model, Tokenizer tokenizer);

  /// Returns the server-sent events for the piece, if the request streams. Throws ApiError if the
  /// generation has failed.
  std::string add(size_t choice, const Piece &piece);
  bool isComplete() const { return unfinished == 0; }
  /// The body of a complete reply, or the last events of a stream.
  std::string finish() const;

private:
  using Json = nlohmann::ordered_json;

  struct ScoredToken {
    uint32_t id;
    /// Nothing predicts the first of a prompt.
    std::optional<TokenScore> score;
    /// The characters of the text before it.
    size_t offset;
  };
  struct Choice {
    /// A stream has sent the text up to `sent`, and the tokens that are gone from here.
    std::string text;
    size_t sent = 0;
    std::vector<ScoredToken> tokens;
    std::vector<ToolCall> calls;
    /// Characters: of the tokens so far, and of the echo.
    size_t offset = 0, echoed = 0;
    /// Counts down the tokens that the echo does not show.
    size_t unspelled = 0;
    const char *reason = nullptr;
    bool started = false;
  };

  void addToPrompt(Choice &choice, uint32_t token, const std::optional<TokenScore> &score) const;
  void addScore(Choice &choice, const Piece &piece) const;
  void end(Choice &choice, const Piece &piece) const;
  std::string eventsOf(size_t index);

  Json describeScores(std::span<const ScoredToken> tokens) const;
  Json describeCalls(const Choice &choice) const;
  /// Gives the JSON that all replies and events have, around these choices.
  std::string wrap(Json list, bool withUsage) const;

  Route route;
  bool streams, streamsUsage, hasScores, scoresPrompt;
  Tokenizer tokenizer;
  CallableTools tools;
  std::string id, model;
  int64_t created, answersPerPrompt;
  std::vector<Choice> choices;
  size_t unfinished;
  int64_t promptTokens = 0, reusedTokens = 0, madeTokens = 0;
};

std::string asEvent(const std::string &data);

} // namespace nc
