// Chats as the ids that a model's own template gives them. The spelling of a marker in a message is
// ordinary text, so no message can forge a turn.
#pragma once

#include "harness/data/hf/Pipeline.h"

namespace nc::hf {

/// Up to the start of the assistant's next turn. Refuses tools, calls and their results if the
/// template would leave them out.
Prompt promptOfChat(const Pipeline &pipeline, std::span<const ChatMessage> messages,
                    std::string_view tools = {});

/// The whole chat. All is `Uncounted` but for the messages that count, each from the end of its
/// prompt to the token that ends its turn.
std::vector<uint32_t> idsToTrainOn(const Pipeline &pipeline, std::span<const ChatMessage> messages);

} // namespace nc::hf
