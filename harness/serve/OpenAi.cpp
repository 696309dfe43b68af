#include "harness/serve/OpenAi.h"

#include "harness/serve/ApiChats.h"
#include "harness/serve/Prompts.h"

#include <charconv>
#include <fmt/core.h>
#include <random>

namespace nc {
namespace {

constexpr int64_t MaxChoices = 128, MaxListed = 20;
/// Of all tokens of a request's prompts, and of those that are listed beside them.
constexpr size_t MaxPromptScores = 1 << 20;
constexpr size_t MaxStops = 16, MaxStopBytes = 256, MaxSaltBytes = 256;

using Tree = Fields::Tree;

std::vector<std::string> readStops(Tree value) {
  if (!value.is_array())
    value = value.is_null() ? Tree::array() : Tree::array({value});
  auto isStop = [](const Tree &stop) {
    size_t bytes = stop.is_string() ? stop.get_ref<const std::string &>().size() : 0;
    return bytes > 0 && bytes <= MaxStopBytes;
  };
  Fields::require(value.size() <= MaxStops && std::ranges::all_of(value, isStop), "stop",
                  fmt::format("up to {} strings of 1 to {} bytes", MaxStops, MaxStopBytes));
  return value;
}

std::map<uint32_t, float> readBias(const Tree &value, int64_t vocabulary) {
  constexpr size_t MaxBiases = 1024;
  std::string rule = fmt::format("an object of up to {} token ids below {}, each with a number "
                                 "from -100 to 100",
                                 MaxBiases, vocabulary);
  Fields::require(value.is_null() || (value.is_object() && value.size() <= MaxBiases), "logit_bias",
                  rule);
  std::map<uint32_t, float> bias;
  for (const auto &[key, amount] : value.items()) {
    uint32_t id = 0;
    auto [end, problem] = std::from_chars(key.data(), key.data() + key.size(), id);
    Fields::require(problem == std::errc() && end == key.data() + key.size() && id < vocabulary &&
                        amount.is_number() && amount >= -100.0 && amount <= 100.0,
                    "logit_bias", rule);
    bias[id] = amount;
  }
  return bias;
}

/// How many of the likeliest tokens to list, if log-probabilities are asked for at all.
std::optional<int64_t> readLogprobs(Fields &fields, Route route) {
  if (route == Route::Completions)
    return fields.count("logprobs", MaxListed);
  int64_t listed = fields.count("top_logprobs", MaxListed).value_or(0);
  bool asks = fields.flag("logprobs");
  Fields::require(asks || listed == 0, "logprobs", "true where there are top_logprobs");
  return asks ? std::optional(listed) : std::nullopt;
}

Generation readSettings(Fields &fields, Route route, int64_t vocabulary) {
  Generation generation;
  // Counts past the context change nothing.
  constexpr int64_t Most = int64_t{1} << 53;
  generation.maxTokens = fields.integer("max_tokens", route == Route::Chat ? Most : 16, 0, Most);
  generation.maxTokens = fields.integer("max_completion_tokens", generation.maxTokens, 0, Most);
  generation.scores = readLogprobs(fields, route);
  generation.stops = readStops(fields.take("stop"));
  generation.stopsAtEnd = !fields.flag("ignore_eos");
  Tree seed = fields.take("seed");
  Fields::require(seed.is_null() || seed.is_number_integer(), "seed", "an integer");
  generation.sampling = {.temperature = fields.number("temperature", 1, 0, 2),
                         .topK = fields.integer("top_k", 0, -1, INT32_MAX),
                         .topP = fields.number("top_p", 1, 0, 1),
                         .presencePenalty = fields.number("presence_penalty", 0, -2, 2),
                         .frequencyPenalty = fields.number("frequency_penalty", 0, -2, 2),
                         .bias = readBias(fields.take("logit_bias"), vocabulary),
                         .seed = seed.is_null() ? entropy() : seed.get<uint64_t>()};
  return generation;
}

std::pair<Prompt, Echo> readPrompt(const Tree &value, const Tokenizer &tokenizer) {
  try {
    if (value.is_string()) {
      const auto &text = value.get_ref<const std::string &>();
      return {promptOfText(tokenizer, text), Echo{text, tokenizer.prefix().size()}};
    }
  } catch (const Error &error) {
    throw ApiError(400, error.what(), "prompt");
  }
  Fields::require(Fields::isListOfIds(value), "prompt",
                  "a string, a list of token ids, or a list of those");
  Prompt prompt{value};
  Echo echo{textOf(tokenizer, prompt.ids)};
  return {std::move(prompt), std::move(echo)};
}

} // namespace

uint64_t entropy() {
  std::random_device device;
  return uint64_t{device()} << 32 | device();
}

ApiRequest parseRequest(Route route, std::string_view body, const Engine &engine) {
  const Tokenizer &tokenizer = engine.tokenizer;
  Fields fields(body);
  ApiRequest request{.route = route,
                     .answersPerPrompt = fields.integer("n", 1, 1, MaxChoices),
                     .streams = fields.flag("stream")};
  Tree options = fields.take("stream_options");
  Fields::require(options.is_null() || options.is_object(), "stream_options", "an object");
  for (const auto &[key, value] : options.items())
    if (key == "include_usage" && value.is_boolean())
      request.streamsUsage = value;
    else if (!Fields::isNeutral(key, value))
      Fields::refuse("stream_options." + key);
  if (Tree salt = fields.take("cache_salt"); !salt.is_null()) {
    request.cacheSalt = salt.is_string() ? salt.get<std::string>() : "";
    Fields::require(!request.cacheSalt->empty() && request.cacheSalt->size() <= MaxSaltBytes,
                    "cache_salt", fmt::format("a string of 1 to {} bytes", MaxSaltBytes));
  }
  Generation common = readSettings(fields, route, engine.limits.vocabulary);
  bool echoes = route == Route::Completions && fields.flag("echo");
  common.scoresFrom = echoes && common.scores ? 1 : 0;
  std::string name = route == Route::Chat ? "messages" : "prompt";

  size_t promptScores = 0;
  auto add = [&](const Prompt &prompt, const Echo &echo) {
    if (common.scoresFrom > 0)
      promptScores +=
          prompt.ids.size() * (1 + common.scores.value_or(0)) * request.answersPerPrompt;
    Fields::require(promptScores <= MaxPromptScores, name,
                    fmt::format("short enough for at most {} logprobs", MaxPromptScores));
    Generation choice = common;
    choice.prompt = prompt.ids;
    choice.opensText = prompt.opensText;
    choice.stops.insert(choice.stops.end(), prompt.stops.begin(), prompt.stops.end());
    try {
      engine.check(choice);
    } catch (const ContextFull &error) {
      throw ApiError(400, error.what(), name, "context_length_exceeded");
    } catch (const Error &error) {
      throw ApiError(400, error.what(), name);
    }
    for (int64_t answer = 0; answer < request.answersPerPrompt; ++answer) {
      choice.sampling.stream = request.choices.size();
      request.choices.push_back(choice);
      request.echoes.push_back(echoes ? echo : Echo());
    }
  };
  if (route == Route::Chat) {
    ApiChat chat = readChat(fields, body);
    fields.refuseTheRest();
    add(chat.promptFor(tokenizer), {});
    request.tools = std::move(chat.callable);
    return request;
  }
  Tree given = fields.take(name);
  fields.refuseTheRest();
  if (!given.is_array() || given.empty() || given[0].is_number())
    given = Tree::array({std::move(given)});
  Fields::require(std::ssize(given) * request.answersPerPrompt <= MaxChoices, name,
                  fmt::format("short enough for at most {} choices", MaxChoices));
  for (const Tree &each : given)
    std::apply(add, readPrompt(each, tokenizer));
  return request;
}

std::string describeModel(const std::string &name, int64_t created, int64_t context, bool inList) {
  Json model = {{"id", name},
                {"object", "model"},
                {"created", created},
                {"owned_by", "ncc"},
                {"max_model_len", context}};
  return printJson(inList ? Json{{"object", "list"}, {"data", Json::array({model})}} : model);
}

} // namespace nc
