#include "harness/serve/Fields.h"

#include <cmath>
#include <fmt/core.h>

namespace nc {

std::string ApiError::json() const {
  auto orNull = [](const std::string &text) { return text.empty() ? Json() : Json(text); };
  const char *type = status == 429 ? "rate_limit_error" : "invalid_request_error";
  return printJson({{"error",
                     {{"message", what()},
                      {"type", status >= 500 ? "server_error" : type},
                      {"param", orNull(field)},
                      {"code", orNull(code)}}}});
}

Fields::Fields(std::string_view body) {
  try {
    tree = parseJson<Tree>(body, "the body");
  } catch (const Error &error) {
    throw ApiError(400, error.what());
  }
  if (!tree.is_object())
    throw ApiError(400, "the body must be a JSON object");
  for (const char *name : {"model", "user"}) {
    Tree value = take(name);
    require(value.is_null() || value.is_string(), name, "a string");
  }
}

void Fields::require(bool holds, const std::string &name, const std::string &rule) {
  if (!holds)
    throw ApiError(400, "'" + name + "' must be " + rule, name);
}

void Fields::refuse(const std::string &name) {
  std::string shown = name.substr(0, 64);
  throw ApiError(400, "'" + shown + "' is not supported", shown, "unsupported_parameter");
}

bool Fields::isNeutral(const std::string &name, const Tree &value) {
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
  auto values = Neutral.find(name);
  return value.is_null() ||
         (values != Neutral.end() &&
          std::ranges::count(values->get_ref<const Tree::array_t &>(), value) > 0);
}

bool Fields::isListOfIds(const Tree &value) {
  return value.is_array() && std::ranges::all_of(value, [](const Tree &id) {
           return id.is_number_unsigned() && id.get<uint64_t>() <= INT32_MAX;
         });
}

Fields::Tree Fields::take(const std::string &name) {
  Tree value = std::move(tree[name]);
  tree.erase(name);
  return value;
}

bool Fields::flag(const std::string &name, bool absent) {
  Tree value = take(name);
  require(value.is_null() || value.is_boolean(), name, "true or false");
  return value.is_null() ? absent : value.get<bool>();
}

double Fields::number(const std::string &name, double absent, double low, double high) {
  Tree value = take(name);
  require(value.is_null() || (value.is_number() && value >= low && value <= high), name,
          fmt::format("a number from {} to {}", low, high));
  return value.is_null() ? absent : value.get<double>();
}

int64_t Fields::integer(const std::string &name, int64_t absent, int64_t low, int64_t high) {
  Tree value = take(name);
  // Some clients write 16 as 16.0.
  double given = value.is_number() ? value.get<double>() : NAN;
  bool fits = given == std::trunc(given) && given >= static_cast<double>(low) &&
              given <= static_cast<double>(high);
  require(value.is_null() || fits, name, fmt::format("an integer from {} to {}", low, high));
  return value.is_null() ? absent : value.get<int64_t>();
}

std::optional<int64_t> Fields::count(const std::string &name, int64_t most) {
  if (tree[name] == false)
    tree.erase(name);
  int64_t value = integer(name, -1, 0, most);
  return value < 0 ? std::nullopt : std::optional(value);
}

void Fields::refuseTheRest() const {
  for (const auto &[key, value] : tree.items())
    if (!isNeutral(key, value))
      refuse(key);
}

} // namespace nc
