// Texts and chats as the tokens that a model was trained to continue.
#pragma once

#include "harness/data/Tokenizer.h"

#include <span>

namespace nc {

struct Prompt {
  std::vector<uint32_t> ids;
  /// What ends the answer, where no special token does.
  std::vector<std::string> stops;
};

struct ChatMessage {
  enum class Role : uint8_t { System, User, Assistant };
  Role role = Role::User;
  std::string content;
};

/// The start of a document. Byte tokens have no BOS, so a newline stands for an empty text.
Prompt promptOfText(const Tokenizer &tokenizer, std::string_view text);

/// nanochat's turns, up to the start of the assistant's next. A system message joins the user's
/// next turn. Byte tokens have no markers, so there a turn is a line after "User: " or "Assistant:
/// ".
Prompt promptOfChat(const Tokenizer &tokenizer, std::span<const ChatMessage> messages);

} // namespace nc
