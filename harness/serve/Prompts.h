// Texts and chats as the tokens that a model was trained to continue.
#pragma once

#include "harness/data/Chat.h"
#include "harness/data/Tokenizer.h"

#include <optional>
#include <span>

namespace nc {

/// The prefix. Where that is empty, a Hugging Face model's BOS or its end of text, if it has one.
std::vector<uint32_t> bosOf(const Tokenizer &tokenizer);

/// The start of a document. Where that has no token, it is `bosOf`, or else a newline.
Prompt promptOfText(const Tokenizer &tokenizer, std::string_view text);

/// Up to the start of the assistant's next turn, by the model's template or else as in nanochat,
/// where a system message joins the user's next turn. Byte tokens have no markers, so there a turn
/// is a line after "User: " or "Assistant: ". `tools` is a JSON list, or empty. Throws ChatRefused.
Prompt promptOfChat(const Tokenizer &tokenizer, std::span<const ChatMessage> messages,
                    std::string_view tools = {});

/// Valid UTF-8.
std::string textOf(const Tokenizer &tokenizer, std::span<const uint32_t> ids);

/// The id of a token such as <|bos|>, which is special or added.
std::optional<uint32_t> findMarker(const Tokenizer &tokenizer, std::string_view name);

} // namespace nc
