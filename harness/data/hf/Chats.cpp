#include "harness/data/hf/Chats.h"

#include "harness/data/Tokenizer.h"

#include <algorithm>

namespace nc::hf {
namespace {

/// One of the noncharacters from U+FDD0 on, which Unicode keeps for such uses.
std::string unusedCharacter(std::span<const ChatMessage> messages, std::string_view tools) {
  for (int last = 0x90; last < 0xB0; ++last) {
    std::string character = {'\xEF', '\xB7', static_cast<char>(last)};
    auto uses = [&](const ChatMessage &message) {
      return (message.content + message.toolFields).find(character) != std::string::npos;
    };
    if (std::ranges::none_of(messages, uses) && tools.find(character) == std::string_view::npos)
      return character;
  }
  throw ChatRefused("a chat may not hold all of the noncharacters U+FDD0 to U+FDEF");
}

class EncodedChat {
public:
  EncodedChat(const Pipeline &pipeline, std::span<const ChatMessage> messages, bool prompts,
              std::string_view tools = {})
      : pipeline(pipeline) {
    const ChatTemplate &chatTemplate = pipeline.chatTemplate();
    std::string mark = unusedCharacter(messages, tools);
    auto guardText = [&](std::string_view text, bool allMarkers) {
      std::string result = pipeline.guard(text, mark, allMarkers);
      if (result != text)
        guard = mark;
      return result;
    };
    std::vector<ChatMessage> guarded(messages.begin(), messages.end());
    for (ChatMessage &message : guarded) {
      // The assistant writes markers such as <think> itself, and templates look for them.
      message.content = guardText(message.content, message.role != ChatMessage::Role::Assistant);
      message.toolFields = guardText(message.toolFields, true);
    }
    rendered = chatTemplate.render(guarded, prompts, guardText(tools, true));
    ids = pipeline.encode(rendered.text, {.guard = guard, .anchors = &anchors});
  }

  /// The tokens that lie wholly before the offset, and those that begin before it.
  std::pair<size_t, size_t> tokensBefore(size_t offset) const {
    Anchor from = *(std::ranges::upper_bound(anchors, offset, {}, &Anchor::offset) - 1);
    std::vector<uint32_t> part =
        pipeline.encode(std::string_view(rendered.text).substr(from.offset, offset - from.offset),
                        {.guard = guard});
    auto [own, whole] = std::ranges::mismatch(part, std::span(ids).subspan(from.index));
    size_t count = from.index + (own - part.begin());
    return {count, std::min(count + (own != part.end()), ids.size())};
  }

  /// The tokens that the model is to write.
  std::span<uint32_t> tokensOf(const RenderedChat::Answer &answer) {
    size_t begin = tokensBefore(answer.begin).first;
    size_t end = std::max(begin, tokensBefore(answer.end).first);
    size_t closed = std::max(end, tokensBefore(answer.closed).second);
    std::span closing = std::span(ids).subspan(end, closed - end);
    // What follows the token that stops the model, such as a newline, is the template's.
    auto last = std::ranges::find_first_of(closing, pipeline.endIds);
    if (last == closing.end())
      last = std::ranges::find_if(closing,
                                  [&](uint32_t id) { return pipeline.tokens[id].isMarker(); });
    if (last != closing.end())
      closed = end + (last - closing.begin()) + 1;
    return std::span(ids).subspan(begin, closed - begin);
  }

  RenderedChat rendered;
  std::vector<uint32_t> ids;

private:
  const Pipeline &pipeline;
  std::string guard;
  std::vector<Anchor> anchors = {Anchor()};
};

/// The text that ends an answer, unless an id does.
std::vector<std::string> stopsFor(const Pipeline &pipeline, std::string_view closing) {
  std::vector<uint32_t> ids = pipeline.encode(closing);
  if (std::ranges::find_first_of(ids, pipeline.endIds) != ids.end() || isBlank(closing))
    return {};
  for (uint32_t id : ids)
    if (pipeline.tokens[id].isMarker())
      return {pipeline.tokens[id].spelling};
  return {std::string(closing.substr(0, closing.find_last_not_of(" \n") + 1))};
}

/// A template shows something if a chat without it gives another text.
void refuseUnshownTools(const ChatTemplate &chatTemplate, std::span<const ChatMessage> messages,
                        std::string_view tools) {
  std::optional<std::string> whole;
  auto require = [&](std::span<const ChatMessage> fewer, std::string_view offered,
                     const std::string &what) {
    if (!whole)
      whole = chatTemplate.render(messages, true, tools).text;
    try {
      if (chatTemplate.render(fewer, true, offered).text != *whole)
        return;
    } catch (const ChatRefused &) {
      return;
    }
    throw ChatRefused("the model's chat template has no place for " + what);
  };
  if (!tools.empty())
    require(messages, {}, "tools");
  using Role = ChatMessage::Role;
  for (Role role : {Role::Assistant, Role::Tool}) {
    std::vector<ChatMessage> other(messages.begin(), messages.end());
    bool differs = false;
    for (ChatMessage &message : other) {
      if (message.role != role || (role == Role::Assistant && message.toolFields.empty()))
        continue;
      differs = true;
      if (role == Role::Tool)
        message.content += "?";
      else
        message.toolFields.clear();
    }
    if (differs)
      require(other, tools, role == Role::Tool ? "the results of tools" : "tool_calls");
  }
}

} // namespace

Prompt promptOfChat(const Pipeline &pipeline, std::span<const ChatMessage> messages,
                    std::string_view tools) {
  refuseUnshownTools(pipeline.chatTemplate(), messages, tools);
  EncodedChat chat(pipeline, messages, true, tools);
  return {std::move(chat.ids), stopsFor(pipeline, chat.rendered.closing), true};
}

std::vector<uint32_t> idsToTrainOn(const Pipeline &pipeline,
                                   std::span<const ChatMessage> messages) {
  EncodedChat chat(pipeline, messages, false);
  if (chat.ids.empty())
    throw ChatRefused("the chat template gives no text");
  std::vector<uint32_t> ids = chat.ids;
  for (uint32_t &id : ids)
    id |= Uncounted;
  for (const RenderedChat::Answer &answer : chat.rendered.answers) {
    std::span<uint32_t> counted = chat.tokensOf(answer);
    std::ranges::copy(counted, ids.begin() + (counted.data() - chat.ids.data()));
  }
  // Nothing predicts it.
  ids[0] |= Uncounted;
  return ids;
}

} // namespace nc::hf
