#include "harness/serve/OpenAi.h"

#include "harness/serve/Prompts.h"
#include "harness/serve/TextStream.h"
#include "runtime/support/Json.h"

#include <charconv>
#include <cmath>
#include <fmt/core.h>
#include <random>

namespace nc {
namespace {

constexpr int64_t MaxChoices = 128;
constexpr size_t MaxStops = 16, MaxStopBytes = 256, MaxSaltBytes = 256;

using Tree = nlohmann::json;

uint64_t entropy() {
  std::random_device device;
  return uint64_t{device()} << 32 | device();
}

/// Clients written for other servers send fields that are not supported, with a value that asks
/// for nothing.
bool isNeutral(const std::string &field, const Tree &value) {
  static const Tree Neutral = Tree::parse(R"({
    "best_of": [1], "echo": [false], "suffix": [""], "logprobs": [false], "top_logprobs": [0],
    "store": [false], "metadata": [{}], "service_tier": ["auto", "default"],
    "modalities": [["text"]], "response_format": [{"type": "text"}], "reasoning_effort": ["none"],
    "tools": [[]], "tool_choice": ["none", "auto"], "parallel_tool_calls": [false, true],
    "functions": [[]], "function_call": ["none", "auto"], "tool_calls": [[]],
    "include_obfuscation": [false], "continuous_usage_stats": [false],
    "repetition_penalty": [1], "repeat_penalty": [1], "length_penalty": [1],
    "no_repeat_ngram_size": [0], "dry_multiplier": [0], "min_p": [0], "top_a": [0],
    "typical_p": [1], "tfs_z": [1], "mirostat": [0], "dynatemp_range": [0], "xtc_probability": [0],
    "min_tokens": [0], "n_probs": [0], "priority": [0], "grammar": [""],
    "use_beam_search": [false], "num_beams": [1], "early_stopping": [false],
    "stop_token_ids": [[]], "bad_words": [[]], "include_stop_str_in_output": [false],
    "add_generation_prompt": [true], "continue_final_message": [false],
    "chat_template_kwargs": [{}]})");
  auto values = Neutral.find(field);
  return value.is_null() ||
         (values != Neutral.end() &&
          std::ranges::count(values->get_ref<const Tree::array_t &>(), value) > 0);
}

[[noreturn]] void refuseField(const std::string &field) {
  std::string shown = field.substr(0, 64);
  throw ApiError(400, "'" + shown + "' is not supported", shown, "unsupported_parameter");
}

/// Takes fields out of a request, so that what is left at the end is not known.
class Fields {
public:
  explicit Fields(std::string_view body) {
    try {
      tree = parseJson<Tree>(body, "the body");
    } catch (const Error &error) {
      throw ApiError(400, error.what());
    }
    if (!tree.is_object())
      throw ApiError(400, "the body must be a JSON object");
  }

  static void require(bool holds, const std::string &name, const std::string &rule) {
    if (!holds)
      throw ApiError(400, "'" + name + "' must be " + rule, name);
  }

  /// Null if it is absent.
  Tree take(const std::string &name) {
    Tree value = std::move(tree[name]);
    tree.erase(name);
    return value;
  }

  bool flag(const std::string &name) {
    Tree value = take(name);
    require(value.is_null() || value.is_boolean(), name, "true or false");
    return value == true;
  }

  double number(const std::string &name, double absent, double low, double high) {
    Tree value = take(name);
    require(value.is_null() || (value.is_number() && value >= low && value <= high), name,
            fmt::format("a number from {} to {}", low, high));
    return value.is_null() ? absent : value.get<double>();
  }

  int64_t integer(const std::string &name, int64_t absent, int64_t low, int64_t high) {
    Tree value = take(name);
    // Some clients write 16 as 16.0.
    double given = value.is_number() ? value.get<double>() : NAN;
    bool fits = given == std::trunc(given) && given >= static_cast<double>(low) &&
                given <= static_cast<double>(high);
    require(value.is_null() || fits, name, fmt::format("an integer from {} to {}", low, high));
    return value.is_null() ? absent : value.get<int64_t>();
  }

  void refuseTheRest() const {
    for (const auto &[key, value] : tree.items())
      if (!isNeutral(key, value))
        refuseField(key);
  }

private:
  Tree tree;
};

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

Generation readSettings(Fields &fields, Route route, int64_t vocabulary) {
  Generation generation;
  // Counts past the context change nothing.
  constexpr int64_t Most = int64_t{1} << 53;
  generation.maxTokens = fields.integer("max_tokens", route == Route::Chat ? Most : 16, 0, Most);
  generation.maxTokens = fields.integer("max_completion_tokens", generation.maxTokens, 0, Most);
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

ChatMessage readMessage(Tree &message) {
  static const std::map<Tree, ChatMessage::Role> Roles = {
      {"system", ChatMessage::Role::System},
      {"developer", ChatMessage::Role::System},
      {"user", ChatMessage::Role::User},
      {"assistant", ChatMessage::Role::Assistant}};
  Fields::require(message.is_object() && Roles.contains(message["role"]), "messages",
                  "objects with the role system, developer, user or assistant");
  for (const char *field : {"tool_calls", "function_call", "audio", "refusal"})
    if (!isNeutral(field, message[field]))
      refuseField(field);
  ChatMessage result{Roles.at(message["role"])};
  Tree &content = message["content"];
  if (!content.is_array())
    content = Tree::array({Tree{{"text", std::move(content)}}});
  for (Tree &part : content) {
    Fields::require(part.is_object() && part["text"].is_string(), "messages",
                    "objects whose content is text");
    result.content += part["text"].get_ref<const std::string &>();
  }
  return result;
}

Prompt readChat(Tree value, const Tokenizer &tokenizer) {
  Fields::require(value.is_array() && !value.empty(), "messages", "a list that is not empty");
  std::vector<ChatMessage> messages;
  for (Tree &message : value)
    messages.push_back(readMessage(message));
  try {
    return promptOfChat(tokenizer, messages);
  } catch (const ChatRefused &error) {
    throw ApiError(400, error.what(), "messages");
  } catch (const Error &error) {
    throw ApiError(500, error.what());
  }
}

/// The prompt, and its text.
std::pair<Prompt, std::string> readPrompt(const Tree &value, const Tokenizer &tokenizer) {
  try {
    if (value.is_string())
      return {promptOfText(tokenizer, value.get_ref<const std::string &>()), value};
  } catch (const Error &error) {
    throw ApiError(400, error.what(), "prompt");
  }
  auto isId = [](const Tree &id) {
    return id.is_number_unsigned() && id.get<uint64_t>() <= INT32_MAX;
  };
  Fields::require(value.is_array() && std::ranges::all_of(value, isId), "prompt",
                  "a string, a list of token ids, or a list of those");
  Prompt prompt{value};
  TextStream stream;
  std::string text = stream.add(tokenizer.decode(prompt.ids));
  return {std::move(prompt), text + stream.finish()};
}

} // namespace

std::string ApiError::json() const {
  auto orNull = [](const std::string &text) { return text.empty() ? Json() : Json(text); };
  const char *type = status == 429 ? "rate_limit_error" : "invalid_request_error";
  return printJson({{"error",
                     {{"message", what()},
                      {"type", status >= 500 ? "server_error" : type},
                      {"param", orNull(field)},
                      {"code", orNull(code)}}}});
}

ApiRequest parseRequest(Route route, std::string_view body, const Engine &engine) {
  const Tokenizer &tokenizer = engine.tokenizer;
  Fields fields(body);
  // There is one model, and nobody to bill.
  for (const char *name : {"model", "user"}) {
    Tree value = fields.take(name);
    Fields::require(value.is_null() || value.is_string(), name, "a string");
  }
  ApiRequest request{.route = route,
                     .answersPerPrompt = fields.integer("n", 1, 1, MaxChoices),
                     .streams = fields.flag("stream")};
  Tree options = fields.take("stream_options");
  Fields::require(options.is_null() || options.is_object(), "stream_options", "an object");
  for (const auto &[key, value] : options.items())
    if (key == "include_usage" && value.is_boolean())
      request.streamsUsage = value;
    else if (!isNeutral(key, value))
      refuseField("stream_options." + key);
  if (Tree salt = fields.take("cache_salt"); !salt.is_null()) {
    request.cacheSalt = salt.is_string() ? salt.get<std::string>() : "";
    Fields::require(!request.cacheSalt->empty() && request.cacheSalt->size() <= MaxSaltBytes,
                    "cache_salt", fmt::format("a string of 1 to {} bytes", MaxSaltBytes));
  }
  Generation common = readSettings(fields, route, engine.limits.vocabulary);
  bool echoes = route == Route::Completions && fields.flag("echo");
  std::string name = route == Route::Chat ? "messages" : "prompt";
  Tree given = fields.take(name);
  fields.refuseTheRest();

  auto add = [&](const Prompt &prompt, const std::string &text) {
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
      request.echoes.push_back(echoes ? text : "");
    }
  };
  if (route == Route::Chat) {
    add(readChat(std::move(given), tokenizer), "");
    return request;
  }
  if (!given.is_array() || given.empty() || given[0].is_number())
    given = Tree::array({std::move(given)});
  Fields::require(std::ssize(given) * request.answersPerPrompt <= MaxChoices, name,
                  fmt::format("short enough for at most {} choices", MaxChoices));
  for (const Tree &each : given)
    std::apply(add, readPrompt(each, tokenizer));
  return request;
}

ApiReply::ApiReply(const ApiRequest &request, std::string model)
    : route(request.route), streams(request.streams), streamsUsage(request.streamsUsage),
      id(fmt::format("{}cmpl-{:016x}", route == Route::Chat ? "chat" : "", entropy())),
      model(std::move(model)), created(std::time(nullptr)),
      answersPerPrompt(request.answersPerPrompt), unfinished(request.choices.size()) {
  for (size_t i = 0; i < request.choices.size(); ++i) {
    choices.push_back({request.echoes[i]});
    promptTokens += i % answersPerPrompt == 0 ? std::ssize(request.choices[i].prompt) : 0;
  }
}

template <typename List> std::string ApiReply::wrap(List list, bool withUsage) const {
  const char *chat = streams ? "chat.completion.chunk" : "chat.completion";
  Json reply = {{"id", id},
                {"object", route == Route::Chat ? chat : "text_completion"},
                {"created", created},
                {"model", model},
                {"choices", std::move(list)}};
  if (withUsage)
    reply["usage"] = {{"prompt_tokens", promptTokens},
                      {"completion_tokens", madeTokens},
                      {"total_tokens", promptTokens + madeTokens},
                      {"prompt_tokens_details", {{"cached_tokens", reusedTokens}}}};
  return printJson(reply);
}

static Json describeChoice(size_t index, const char *key, Json content, const char *reason) {
  return {{"index", index},
          {key, std::move(content)},
          {"logprobs", nullptr},
          {"finish_reason", reason ? Json(reason) : Json()}};
}

std::string ApiReply::add(size_t index, const Piece &piece) {
  if (piece.end == Piece::End::NotFinite)
    throw ApiError(500, "the model's logits are not finite");
  if (piece.end == Piece::End::Cancelled)
    throw ApiError(503, "the server is shutting down");
  Choice &choice = choices[index];
  choice.text += piece.text;
  madeTokens += piece.id ? 1 : 0;
  if (piece.end != Piece::End::No) {
    choice.reason = piece.end == Piece::End::Stopped ? "stop" : "length";
    reusedTokens += index % answersPerPrompt == 0 ? piece.reused : 0;
    --unfinished;
  }
  if (!streams)
    return {};

  std::string events;
  auto send = [&](const char *key, Json content, const char *reason) {
    events +=
        asEvent(wrap(Json::array({describeChoice(index, key, std::move(content), reason)}), false));
  };
  std::string text = std::exchange(choice.text, "");
  if (route == Route::Completions) {
    if (!text.empty() || choice.reason)
      send("text", text, choice.reason);
    return events;
  }
  if (!std::exchange(choice.started, true))
    send("delta", {{"role", "assistant"}, {"content", ""}}, nullptr);
  if (!text.empty())
    send("delta", {{"content", text}}, nullptr);
  if (choice.reason)
    send("delta", Json::object(), choice.reason);
  return events;
}

std::string ApiReply::finish() const {
  Json list = Json::array();
  if (streams)
    return (streamsUsage ? asEvent(wrap(list, true)) : "") + asEvent("[DONE]");
  for (const auto &[text, reason, started] : choices)
    list.push_back(route == Route::Chat
                       ? describeChoice(list.size(), "message",
                                        {{"role", "assistant"}, {"content", text}}, reason)
                       : describeChoice(list.size(), "text", text, reason));
  return wrap(std::move(list), true);
}

std::string asEvent(const std::string &data) { return "data: " + data + "\n\n"; }

std::string describeModel(const std::string &name, int64_t created, int64_t context, bool inList) {
  Json model = {{"id", name},
                {"object", "model"},
                {"created", created},
                {"owned_by", "ncc"},
                {"max_model_len", context}};
  return printJson(inList ? Json{{"object", "list"}, {"data", Json::array({model})}} : model);
}

} // namespace nc
