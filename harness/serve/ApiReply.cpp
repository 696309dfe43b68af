#include "harness/serve/ApiReply.h"

#include "harness/data/Text.h"
#include "runtime/support/Json.h"

#include <fmt/core.h>

namespace nc {
namespace {

size_t charactersIn(std::string_view bytes) {
  return std::ranges::count_if(bytes, [](unsigned char byte) { return (byte & 0xC0) != 0x80; });
}

/// A part of a character is spelled in hex, so that no two share a name.
std::string nameOf(std::string_view spelling) {
  if (validLength(spelling) == spelling.size())
    return std::string(spelling);
  std::string name = "bytes:";
  for (unsigned char byte : spelling)
    name += fmt::format("\\x{:02x}", byte);
  return name;
}

/// JSON has no infinity, and this is OpenAI's stand-in.
float finite(float logprob) { return std::isfinite(logprob) ? logprob : -9999; }

Json describeChoice(size_t index, const char *key, Json content, Json scores, const char *reason) {
  return {{"index", index},
          {key, std::move(content)},
          {"logprobs", std::move(scores)},
          {"finish_reason", reason ? Json(reason) : Json()}};
}

} // namespace

ApiReply::ApiReply(const ApiRequest &request, std::string model, Tokenizer tokenizer)
    : route(request.route), streams(request.streams), streamsUsage(request.streamsUsage),
      hasScores(request.choices[0].scores.has_value()),
      scoresPrompt(request.choices[0].scoresFrom > 0), tokenizer(std::move(tokenizer)),
      tools(request.tools),
      id(fmt::format("{}cmpl-{:016x}", route == Route::Chat ? "chat" : "", entropy())),
      model(std::move(model)), created(std::time(nullptr)),
      answersPerPrompt(request.answersPerPrompt), unfinished(request.choices.size()) {
  for (size_t i = 0; i < request.choices.size(); ++i) {
    const auto &[text, unspelled] = request.echoes[i];
    const std::vector<uint32_t> &prompt = request.choices[i].prompt;
    choices.push_back({.text = text, .echoed = charactersIn(text), .unspelled = unspelled});
    if (scoresPrompt)
      addToPrompt(choices.back(), prompt.front(), std::nullopt);
    promptTokens += i % answersPerPrompt == 0 ? std::ssize(prompt) : 0;
  }
}

void ApiReply::addToPrompt(Choice &choice, uint32_t token,
                           const std::optional<TokenScore> &score) const {
  choice.tokens.push_back({token, score, choice.offset});
  if (choice.unspelled > 0) {
    --choice.unspelled;
    return;
  }
  size_t width = charactersIn(tokenizer.spellingOf(token, choice.offset == 0));
  choice.offset = std::min(choice.offset + width, choice.echoed);
}

void ApiReply::addScore(Choice &choice, const Piece &piece) const {
  // Clients that score a prompt ask for one more token and drop the last of the list, so there the
  // token that ends the answer must be listed too.
  std::optional<uint32_t> token = piece.id || !scoresPrompt ? piece.id : piece.endId;
  if (!token || !piece.score)
    return;
  if (piece.isPrompt)
    return addToPrompt(choice, *token, piece.score);
  choice.offset = std::max(choice.offset, choice.echoed);
  choice.tokens.push_back({*token, piece.score, choice.offset});
  choice.offset += charactersIn(tokenizer.spellingOf(*token));
}

void ApiReply::end(Choice &choice, const Piece &piece) const {
  choice.reason = piece.end == Piece::End::Stopped ? "stop" : "length";
  if (tools.names.empty())
    return;
  size_t length = lengthBeforeCalls(choice.text);
  choice.calls = parseToolCalls(std::string_view(choice.text).substr(length), tools);
  if (choice.calls.empty())
    return;
  choice.text.resize(length);
  if (piece.end == Piece::End::Stopped)
    choice.reason = "tool_calls";
}

std::string ApiReply::add(size_t index, const Piece &piece) {
  if (piece.end == Piece::End::NotFinite)
    throw ApiError(500, "the model's logits are not finite");
  if (piece.end == Piece::End::Cancelled)
    throw ApiError(503, "the server is shutting down");
  Choice &choice = choices[index];
  choice.text += piece.text;
  addScore(choice, piece);
  madeTokens += piece.id && !piece.isPrompt ? 1 : 0;
  if (piece.end != Piece::End::No) {
    end(choice, piece);
    reusedTokens += index % answersPerPrompt == 0 ? piece.reused : 0;
    --unfinished;
  }
  return streams && (!piece.isPrompt || choice.reason) ? eventsOf(index) : "";
}

std::string ApiReply::eventsOf(size_t index) {
  Choice &choice = choices[index];
  std::string events;
  auto send = [&](const char *key, Json content, Json scores, const char *reason) {
    Json described = describeChoice(index, key, std::move(content), std::move(scores), reason);
    events += asEvent(wrap(Json::array({std::move(described)}), false));
  };
  bool mayCall = !tools.names.empty() && !choice.reason;
  size_t certain = mayCall ? lengthBeforeCalls(choice.text) : choice.text.size();
  std::string text = choice.text.substr(choice.sent, certain - choice.sent);
  choice.sent = certain;
  bool hasNews = !text.empty() || !choice.tokens.empty();
  Json scores = describeScores(std::exchange(choice.tokens, {}));
  if (route == Route::Completions) {
    if (hasNews || choice.reason)
      send("text", text, std::move(scores), choice.reason);
    return events;
  }
  if (!std::exchange(choice.started, true))
    send("delta", {{"role", "assistant"}, {"content", ""}}, {}, nullptr);
  if (hasNews)
    send("delta", {{"content", text}}, std::move(scores), nullptr);
  if (!choice.calls.empty())
    send("delta", {{"tool_calls", describeCalls(choice)}}, {}, nullptr);
  if (choice.reason)
    send("delta", Json::object(), {}, choice.reason);
  return events;
}

Json ApiReply::describeScores(std::span<const ScoredToken> tokens) const {
  if (!hasScores)
    return {};
  auto name = [&](uint32_t token) { return nameOf(tokenizer.spellingOf(token)); };
  if (route == Route::Chat) {
    auto describe = [&](uint32_t token, float logprob) {
      std::string_view spelling = tokenizer.spellingOf(token);
      return Json{{"token", name(token)},
                  {"logprob", finite(logprob)},
                  {"bytes", std::vector<uint8_t>(spelling.begin(), spelling.end())}};
    };
    Json content = Json::array();
    for (const auto &[token, given, offset] : tokens) {
      TokenScore score = given.value_or(TokenScore());
      Json &best = content.emplace_back(describe(token, score.logprob))["top_logprobs"];
      best = Json::array();
      for (auto [other, logprob] : score.best)
        best.push_back(describe(other, logprob));
    }
    return {{"content", std::move(content)}, {"refusal", nullptr}};
  }
  Json names = Json::array(), logprobs = names, tops = names, offsets = names;
  for (const auto &[token, score, offset] : tokens) {
    names.push_back(name(token));
    offsets.push_back(offset);
    logprobs.push_back(score ? Json(finite(score->logprob)) : Json());
    Json &best = tops.emplace_back();
    if (!score)
      continue;
    for (auto [other, logprob] : score->best)
      best.emplace(name(other), finite(logprob));
    best.emplace(name(token), finite(score->logprob));
  }
  return {{"tokens", std::move(names)},
          {"token_logprobs", std::move(logprobs)},
          {"top_logprobs", std::move(tops)},
          {"text_offset", std::move(offsets)}};
}

Json ApiReply::describeCalls(const Choice &choice) const {
  Json calls = Json::array();
  for (const auto &[name, arguments] : choice.calls) {
    // Mistral's templates take back only ids of nine letters and digits.
    calls.push_back({{"id", fmt::format("{:09x}", entropy() >> 28)},
                     {"type", "function"},
                     {"function", {{"name", name}, {"arguments", arguments}}}});
    if (streams)
      calls.back()["index"] = calls.size() - 1;
  }
  return calls;
}

std::string ApiReply::wrap(Json list, bool withUsage) const {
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

std::string ApiReply::finish() const {
  Json list = Json::array();
  if (streams)
    return (streamsUsage ? asEvent(wrap(list, true)) : "") + asEvent("[DONE]");
  for (const Choice &choice : choices) {
    Json content = choice.text;
    if (route == Route::Chat) {
      bool onlyCalls = choice.text.empty() && !choice.calls.empty();
      content = {{"role", "assistant"}, {"content", onlyCalls ? Json() : content}};
    }
    if (!choice.calls.empty())
      content["tool_calls"] = describeCalls(choice);
    list.push_back(describeChoice(list.size(), route == Route::Chat ? "message" : "text",
                                  std::move(content), describeScores(choice.tokens),
                                  choice.reason));
  }
  return wrap(std::move(list), true);
}

std::string asEvent(const std::string &data) { return "data: " + data + "\n\n"; }

} // namespace nc
