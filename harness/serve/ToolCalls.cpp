#include "harness/serve/ToolCalls.h"

#include "runtime/support/Json.h"

#include <algorithm>

namespace nc {
namespace {

constexpr std::string_view Blanks = " \n\r\t";
/// Of Hermes and Qwen, Granite, Llama, and Mistral.
constexpr std::string_view Openings[] = {"<tool_call>", "<|tool_call|>", "<|python_tag|>",
                                         "[TOOL_CALLS]"};
/// What else may stand around calls.
constexpr std::string_view Separators[] = {"</tool_call>", "[", "]", ",", ";"};

/// Of the object that `text` starts with, if its braces close.
size_t lengthOfObject(std::string_view text) {
  size_t last = findJsonDepth(text, 0);
  return last == std::string_view::npos ? text.size() : last + 1;
}

std::optional<ToolCall> parseCall(std::string_view text, const CallableTools &tools) {
  Json call;
  try {
    call = parseJson(text, "a call");
  } catch (const Error &) {
    return std::nullopt;
  }
  Json name = call["name"];
  Json arguments = call.value("arguments", call.value("parameters", Json::object()));
  if (!name.is_string() || !tools.names.contains(name) || !arguments.is_object())
    return std::nullopt;
  return ToolCall{name, printJson(arguments)};
}

} // namespace

size_t lengthBeforeCalls(std::string_view answer) {
  size_t start = answer.find_first_not_of(Blanks);
  if (start == std::string_view::npos || answer[start] == '{')
    return 0;
  size_t at = start;
  auto mayOpen = [&](std::string_view tag) {
    return tag.starts_with(answer.substr(at, tag.size()));
  };
  while (std::ranges::none_of(Openings, mayOpen))
    at = std::min(answer.find_first_of("<[", at + 1), answer.size());
  // The blanks before a call belong to it.
  return answer.substr(0, at).find_last_not_of(Blanks) + 1;
}

std::vector<ToolCall> parseToolCalls(std::string_view text, const CallableTools &tools) {
  std::vector<ToolCall> calls;
  auto skip = [&](std::string_view tag) {
    bool found = text.starts_with(tag);
    text.remove_prefix(found ? tag.size() : 0);
    return found;
  };
  while (text.find_first_not_of(Blanks) != std::string_view::npos) {
    text.remove_prefix(text.find_first_not_of(Blanks));
    if (std::ranges::any_of(Openings, skip) || std::ranges::any_of(Separators, skip))
      continue;
    size_t length = lengthOfObject(text);
    auto call = text.starts_with('{') ? parseCall(text.substr(0, length), tools) : std::nullopt;
    if (!call)
      return {};
    if (calls.empty() || tools.allowsSeveral)
      calls.push_back(std::move(*call));
    text.remove_prefix(length);
  }
  return calls;
}

} // namespace nc
