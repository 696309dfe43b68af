// The messages of a chat, and what a model is given to continue.
#pragma once

#include "runtime/support/Error.h"

#include <cstdint>
#include <string>
#include <vector>

namespace nc {

struct ChatMessage {
  enum class Role : uint8_t { System, User, Assistant, Tool };
  Role role = Role::User;
  std::string content;
  /// Whether the model is taught to write it.
  bool counts = false;
  /// Empty, or a JSON object: the assistant's `tool_calls`, or a tool's `tool_call_id` and `name`.
  std::string toolFields;
};

struct Prompt {
  std::vector<uint32_t> ids;
  /// What ends the answer, where no special token does.
  std::vector<std::string> stops;
  /// Whether the answer is a text of its own, and not more of the prompt's.
  bool opensText = false;
};

/// The model has no way to write this chat.
class ChatRefused : public Error {
public:
  using Error::Error;
};

} // namespace nc
