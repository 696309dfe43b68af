// JSON from files that anyone may have written. This header is heavy: include it in few files.
#pragma once

#include "runtime/support/Error.h"

#include <nlohmann/json.hpp>

namespace nc {

using Json = nlohmann::ordered_json;

/// The first bracket outside strings after which `wanted` brackets are open, or `npos`.
inline size_t findJsonDepth(std::string_view text, int64_t wanted) {
  int64_t depth = 0;
  bool quoted = false;
  for (size_t i = 0; i < text.size(); ++i) {
    char c = text[i];
    if (c == '"')
      quoted = !quoted;
    else if (quoted)
      i += c == '\\';
    else if (int step = (c == '[' || c == '{') - (c == ']' || c == '}'); step != 0) {
      depth += step;
      if (depth == wanted)
        return i;
    }
  }
  return std::string_view::npos;
}

/// Refuses nesting beyond 64 levels. Errors start with `origin`. `Tree` is Json, or nlohmann::json
/// where an object may have very many keys.
template <typename Tree = Json> Tree parseJson(std::string_view text, const std::string &origin) {
  if (findJsonDepth(text, 65) != std::string_view::npos)
    throw Error(origin + ": JSON is nested more than 64 levels deep");
  try {
    return Tree::parse(text);
  } catch (const nlohmann::json::parse_error &error) {
    throw Error(origin + ": invalid JSON at byte " + std::to_string(error.byte));
  } catch (const nlohmann::json::exception &) {
    throw Error(origin + ": a JSON number is out of range");
  }
}

/// Bytes that are not UTF-8 become U+FFFD. Without `indent`, one line.
inline std::string printJson(const Json &value, int indent = -1) {
  return value.dump(indent, ' ', false, Json::error_handler_t::replace);
}

} // namespace nc
