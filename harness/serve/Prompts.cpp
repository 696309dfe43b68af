#include "harness/serve/Prompts.h"

#include "harness/data/hf/Chats.h"
#include "harness/serve/TextStream.h"

#include <algorithm>
#include <utility>

namespace nc {

std::vector<uint32_t> bosOf(const Tokenizer &tokenizer) {
  const hf::Pipeline *pipeline = tokenizer.huggingFace();
  if (!pipeline || !pipeline->prefix.empty())
    return tokenizer.prefix();
  std::optional<uint32_t> start = pipeline->bos ? pipeline->bos : pipeline->eos;
  return start ? std::vector{*start} : std::vector<uint32_t>();
}

Prompt promptOfText(const Tokenizer &tokenizer, std::string_view text) {
  Prompt prompt{.ids = tokenizer.prefix(), .opensText = text.empty()};
  std::ranges::copy(tokenizer.encode(text), std::back_inserter(prompt.ids));
  std::ranges::copy(tokenizer.suffix(), std::back_inserter(prompt.ids));
  if (!prompt.ids.empty() || !text.empty())
    return prompt;
  prompt.ids = bosOf(tokenizer);
  if (prompt.ids.empty())
    prompt.ids = tokenizer.encode("\n");
  return prompt;
}

Prompt promptOfChat(const Tokenizer &tokenizer, std::span<const ChatMessage> messages,
                    std::string_view tools) {
  if (const hf::Pipeline *pipeline = tokenizer.huggingFace())
    return hf::promptOfChat(*pipeline, messages, tools);
  auto usesTools = [](const ChatMessage &message) {
    return message.role == ChatMessage::Role::Tool || !message.toolFields.empty();
  };
  if (!tools.empty() || std::ranges::any_of(messages, usesTools))
    throw ChatRefused("the model cannot take tools, since it has no chat template");
  Prompt prompt;
  auto write = [&](std::string_view text) {
    std::vector<uint32_t> ids = tokenizer.encode(text);
    prompt.ids.insert(prompt.ids.end(), ids.begin(), ids.end());
  };
  auto mark = [&](Special token, std::string_view spelling) {
    if (tokenizer.hasSpecials())
      prompt.ids.push_back(tokenizer.idOf(token));
    else
      write(spelling);
  };
  auto turnOfUser = [&](std::string_view text) {
    mark(Special::UserStart, "User: ");
    write(text);
    mark(Special::UserEnd, "\n");
  };

  mark(Special::Bos, "");
  std::string system;
  for (const auto &[role, content, counts, toolFields] : messages) {
    if (role == ChatMessage::Role::System) {
      system += content + "\n\n";
    } else if (role == ChatMessage::Role::User) {
      turnOfUser(std::exchange(system, "") + content);
    } else {
      mark(Special::AssistantStart, "Assistant: ");
      write(content);
      mark(Special::AssistantEnd, "\n");
    }
  }
  if (!system.empty())
    turnOfUser(std::string_view(system).substr(0, system.size() - 2));
  mark(Special::AssistantStart, "Assistant: ");
  if (!tokenizer.hasSpecials())
    prompt.stops = {"\nUser:"};
  return prompt;
}

std::string textOf(const Tokenizer &tokenizer, std::span<const uint32_t> ids) {
  TextStream stream;
  std::string text = stream.add(tokenizer.decode(ids));
  return text + stream.finish();
}

std::optional<uint32_t> findMarker(const Tokenizer &tokenizer, std::string_view name) {
  if (tokenizer.huggingFace()) {
    std::vector<uint32_t> ids = tokenizer.encode(name);
    if (ids.size() == 1 && tokenizer.spellingOf(ids[0]) == name)
      return ids[0];
  } else if (tokenizer.hasSpecials()) {
    for (uint32_t id = tokenizer.idOf(Special::Bos); id < tokenizer.size(); ++id)
      if (tokenizer.spellingOf(id) == name)
        return id;
  }
  return std::nullopt;
}

} // namespace nc
