// The JSON of OpenAI's completion routes.
#pragma once

#include "harness/serve/Engine.h"

namespace nc {

class ApiError : public Error {
public:
  ApiError(int status, const std::string &message, std::string field = "", std::string code = "")
      : Error(message), status(status), field(std::move(field)), code(std::move(code)) {}

  std::string json() const;

  int status;
  std::string field, code;
};

enum class Route : uint8_t { Completions, Chat };

struct ApiRequest {
  Route route = Route::Completions;
  /// One for each prompt and each of its `n` answers. The callbacks are not set.
  std::vector<Generation> choices;
  int64_t answersPerPrompt = 1;
  /// What each choice's text begins with, for `echo`.
  std::vector<std::string> echoes;
  /// A secret that the requests share which may reuse each other's prefixes.
  std::optional<std::string> cacheSalt;
  bool streams = false;
  bool streamsUsage = false;
};

/// Throws ApiError, also for a field that would have no effect.
ApiRequest parseRequest(Route route, std::string_view body, const Engine &engine);

/// Gathers the pieces of one request's choices.
class ApiReply {
public:
  ApiReply(const ApiRequest &request, std::string model);

  /// Returns the server-sent events for the piece, if the request streams. Throws ApiError if the
  /// generation has failed.
  std::string add(size_t choice, const Piece &piece);
  bool isComplete() const { return unfinished == 0; }
  /// The body of a complete reply, or the last events of a stream.
  std::string finish() const;

private:
  struct Choice {
    std::string text;
    const char *reason = nullptr;
    bool started = false;
  };
  /// Gives the JSON that all replies and events have, around these choices.
  template <typename List> std::string wrap(List list, bool withUsage) const;

  Route route;
  bool streams, streamsUsage;
  std::string id, model;
  int64_t created, answersPerPrompt;
  std::vector<Choice> choices;
  size_t unfinished;
  int64_t promptTokens = 0, reusedTokens = 0, madeTokens = 0;
};

std::string asEvent(const std::string &data);
/// The model's entry, alone or in a list.
std::string describeModel(const std::string &name, int64_t created, int64_t context, bool inList);

} // namespace nc
