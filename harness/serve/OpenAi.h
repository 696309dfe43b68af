// The requests of OpenAI's completion routes.
#pragma once

#include "harness/serve/ApiError.h"
#include "harness/serve/Engine.h"
#include "harness/serve/ToolCalls.h"

namespace nc {

enum class Route : uint8_t { Completions, Chat };

/// What a choice's text begins with.
struct Echo {
  std::string text;
  /// The prompt's first tokens, which the tokenizer has added and the text does not show.
  size_t unspelled = 0;
};

struct ApiRequest {
  Route route = Route::Completions;
  /// One for each prompt and each of its `n` answers. The callbacks are not set.
  std::vector<Generation> choices;
  int64_t answersPerPrompt = 1;
  /// One for each choice, and empty without `echo`.
  std::vector<Echo> echoes;
  CallableTools tools;
  /// A secret that the requests share which may reuse each other's prefixes.
  std::optional<std::string> cacheSalt;
  bool streams = false;
  bool streamsUsage = false;
};

/// Throws ApiError, also for a field that would have no effect.
ApiRequest parseRequest(Route route, std::string_view body, const Engine &engine);

/// For seeds and ids.
uint64_t entropy();
/// The model's entry, alone or in a list.
std::string describeModel(const std::string &name, int64_t created, int64_t context, bool inList);

} // namespace nc
