#include "harness/serve/ApiChats.h"

#include "harness/serve/Prompts.h"

namespace nc {
namespace {

using Tree = Fields::Tree;
using Role = ChatMessage::Role;

/// A template writes keys in the order given. Keeping that takes time quadratic in their number.
Json parseInOrder(std::string_view text, const std::string &origin, const char *field) {
  constexpr int64_t MaxKeys = 8192;
  int64_t keys = 0;
  bool quoted = false;
  for (size_t i = 0; i < text.size(); ++i) {
    quoted ^= text[i] == '"';
    keys += !quoted && text[i] == ':';
    i += text[i] == '\\';
  }
  try {
    if (keys > MaxKeys)
      throw Error(origin + " may have at most " + std::to_string(MaxKeys) + " keys");
    return parseJson(text, origin);
  } catch (const Error &error) {
    throw ApiError(400, error.what(), field);
  }
}

bool namesFunction(Tree &item) {
  return item.is_object() && (item["type"].is_null() || item["type"] == "function") &&
         item["function"].is_object() && item["function"]["name"].is_string();
}

/// Templates take the arguments as an object, where OpenAI has its text.
Json readCalls(Tree &given) {
  const char *rule =
      "such that tool_calls are functions with a name, and arguments in a JSON object";
  Fields::require(given.is_array(), "messages", rule);
  Json calls = Json::array();
  for (Tree &call : given) {
    Fields::require(namesFunction(call), "messages", rule);
    const Tree &text = call["function"]["arguments"];
    Json arguments = parseInOrder(text.is_string() ? text.get<std::string>() : text.dump(),
                                  "the arguments of a tool call", "messages");
    Fields::require(arguments.is_object(), "messages", rule);
    Json function = {{"name", call["function"]["name"].get<std::string>()},
                     {"arguments", arguments}};
    calls.push_back({{"type", "function"}, {"function", std::move(function)}});
    if (call["id"].is_string())
      calls.back()["id"] = call["id"].get<std::string>();
  }
  return calls;
}

ChatMessage readMessage(Tree &message) {
  static const std::map<Tree, Role> Roles = {{"system", Role::System},
                                             {"developer", Role::System},
                                             {"user", Role::User},
                                             {"assistant", Role::Assistant},
                                             {"tool", Role::Tool}};
  Fields::require(message.is_object() && Roles.contains(message["role"]), "messages",
                  "objects with the role system, developer, user, assistant or tool");
  ChatMessage result{Roles.at(message["role"])};
  Tree &content = message["content"];
  Json more;
  if (Tree &calls = message["tool_calls"]; result.role == Role::Assistant && !calls.empty()) {
    more["tool_calls"] = readCalls(calls);
    calls = nullptr;
    if (content.is_null())
      content = "";
  }
  for (const char *field : {"tool_call_id", "name"})
    if (result.role == Role::Tool && message[field].is_string())
      more[field] = message[field].get<std::string>();
  result.toolFields = more.is_null() ? "" : printJson(more);
  for (const char *field : {"tool_calls", "function_call", "audio", "refusal"})
    if (!Fields::isNeutral(field, message[field]))
      Fields::refuse(field);

  if (!content.is_array())
    content = Tree::array({Tree{{"text", std::move(content)}}});
  for (Tree &part : content) {
    Fields::require(part.is_object() && part["text"].is_string(), "messages",
                    "objects whose content is text");
    result.content += part["text"].get_ref<const std::string &>();
  }
  return result;
}

} // namespace

Prompt ApiChat::promptFor(const Tokenizer &tokenizer) const {
  try {
    return promptOfChat(tokenizer, messages, tools);
  } catch (const ChatRefused &error) {
    throw ApiError(400, error.what(), "messages");
  } catch (const Error &error) {
    throw ApiError(500, error.what());
  }
}

ApiChat readChat(Fields &fields, std::string_view body) {
  ApiChat chat;
  Tree messages = fields.take("messages");
  Fields::require(messages.is_array() && !messages.empty(), "messages", "a list that is not empty");
  for (Tree &message : messages)
    chat.messages.push_back(readMessage(message));

  Tree tools = fields.take("tools"), choice = fields.take("tool_choice");
  Fields::require(tools.is_null() ||
                      (tools.is_array() && std::ranges::all_of(tools, namesFunction)),
                  "tools", "a list of functions, each with a name");
  Fields::require(Fields::isNeutral("tool_choice", choice), "tool_choice",
                  "auto or none, since nothing can make the model call a tool");
  chat.callable.allowsSeveral = fields.flag("parallel_tool_calls", true);
  if (tools.empty() || choice == "none")
    return chat;
  for (Tree &tool : tools)
    chat.callable.names.insert(tool["function"]["name"].get<std::string>());
  chat.tools = printJson(parseInOrder(body, "a request with tools", "tools")["tools"]);
  return chat;
}

} // namespace nc
