// The messages and the tools of a request. All of it throws ApiError.
#pragma once

#include "harness/data/Chat.h"
#include "harness/data/Tokenizer.h"
#include "harness/serve/Fields.h"
#include "harness/serve/ToolCalls.h"

namespace nc {

struct ApiChat {
  Prompt promptFor(const Tokenizer &tokenizer) const;

  std::vector<ChatMessage> messages;
  /// JSON, or empty.
  std::string tools;
  CallableTools callable;
};

/// `fields` are those of `body`.
ApiChat readChat(Fields &fields, std::string_view body);

} // namespace nc
