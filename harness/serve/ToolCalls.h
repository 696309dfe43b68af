// Finds the calls of tools in a model's answer, where they are JSON objects with a `name`, and
// `arguments` or `parameters`. They end the answer, and either follow a tag or are all of it.
#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <vector>

namespace nc {

struct CallableTools {
  std::set<std::string> names;
  bool allowsSeveral = true;
};

struct ToolCall {
  std::string name;
  /// A JSON object.
  std::string arguments;
};

/// How much of an answer so far is text, whatever follows.
size_t lengthBeforeCalls(std::string_view answer);
/// The calls that `text` consists of. None if it holds anything else, or names another tool.
std::vector<ToolCall> parseToolCalls(std::string_view text, const CallableTools &tools);

} // namespace nc
