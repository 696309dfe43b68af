#include "harness/data/Records.h"

#include "harness/data/JsonValues.h"
#include "harness/data/Text.h"
#include "runtime/support/Json.h"

#include <fmt/format.h>
#include <set>

namespace nc {
namespace {

using Tree = nlohmann::json;
using Keys = std::initializer_list<const char *>;

const Keys ChatKeys = {"messages", "conversations", "conversation"};
const Keys RoleKeys = {"role", "from"};
const Keys ContentKeys = {"content", "value"};
/// What a speaker says under these keys has no place among the tokens of a chat.
const Keys UnsupportedKeys = {"tool_calls",        "function_call", "function_calls",
                              "reasoning_content", "reasoning",     "thinking",
                              "refusal",           "audio",         "images"};
constexpr size_t MaxKeysNamed = 8;

/// What a table writes where a row lacks a column.
bool isBlank(const Tree &value) {
  return value.is_string() ? value.get_ref<const std::string &>().empty() : value.empty();
}

bool hasAny(const Tree &value, Keys keys) {
  return std::ranges::any_of(keys, [&](const char *key) { return value.contains(key); });
}

/// Removes the first of the keys that is not blank, and returns its value. Failing that, it returns
/// an empty one of them, or null.
Tree extract(Tree &object, Keys keys) {
  Tree found;
  for (const char *key : keys)
    if (auto item = object.find(key); item != object.end() && !item->is_null() && isBlank(found))
      found = std::exchange(*item, nullptr);
  return found;
}

bool isRecord(const Tree &value) { return value.contains("text") || hasAny(value, ChatKeys); }

bool isMessage(const Tree &value) {
  return value.contains("role") || (value.contains("from") && !isRecord(value));
}

bool isChat(const Tree &value) { return value.is_array() && !value.empty() && isMessage(value[0]); }

std::string quote(const Tree &value) { return printable(value.dump().substr(0, 40)); }

/// Nobody stands for the system.
Passage::Speaker speakerOf(const Tree &role) {
  if (role == "system" || role == "developer")
    return Passage::Speaker::Nobody;
  if (role == "user" || role == "human")
    return Passage::Speaker::User;
  if (role == "assistant" || role == "gpt" || role == "chatgpt" || role == "model")
    return Passage::Speaker::Assistant;
  throw Error(R"(a "role" must be "system", "user" or "assistant", not )" + quote(role));
}

bool countsBy(const Tree &weight) {
  if (weight.is_null() || weight == 1 || weight == true)
    return true;
  if (weight == 0 || weight == false)
    return false;
  throw Error(R"(a "weight" must be 0 or 1, not )" + quote(weight));
}

Part::Kind kindOf(const Tree &type) {
  if (type.is_null() || type == "text" || type == "input_text" || type == "output_text")
    return Part::Kind::Text;
  if (type == "python")
    return Part::Kind::Python;
  if (type == "python_output")
    return Part::Kind::PythonOutput;
  throw Error(R"(a part's "type" must be "text", "python" or "python_output", not )" + quote(type));
}

class RecordReader {
public:
  std::vector<Passage> read(Tree record) {
    if (record.is_object()) {
      if (!isRecord(record))
        throw Error(Expected);
      Tree chat = extract(record, ChatKeys);
      if (!isBlank(chat))
        return readChat(std::move(chat), extract(record, {"system"}));
      record = extract(record, {"text"});
      if (!record.is_string() && !isBlank(record))
        throw Error(Expected);
    }
    if (isBlank(record)) {
      ++skipped;
      return {};
    }
    if (record.is_array())
      return readChat(std::move(record), nullptr);
    if (!record.is_string())
      throw Error(Expected);
    return {Passage{{{std::move(record.get_ref<std::string &>())}}, true}};
  }

  std::vector<std::string> notes() const {
    std::vector<std::string> lines;
    if (skipped > 0)
      lines.push_back("skipped " + countOf(skipped, "record") + " with no text");
    if (!ignored.empty())
      lines.push_back(fmt::format("ignored these keys of messages: {}", fmt::join(ignored, ", ")));
    return lines;
  }

private:
  static constexpr const char *Expected =
      R"(a record needs a string "text", or a list of "messages" or "conversations")";

  /// Of a message or a part, all that has not been extracted.
  void noteRest(const Tree &object) {
    for (const auto &[key, value] : object.items()) {
      if (isBlank(value) || value == false)
        continue;
      auto isKey = [&](const char *each) { return key == each; };
      if (std::ranges::any_of(UnsupportedKeys, isKey))
        throw Error("a message has " + quote(key) +
                    R"(, which would be lost; put it in "content")");
      if (ignored.size() < MaxKeysNamed)
        ignored.insert(quote(key));
    }
  }

  /// Neighbouring texts are joined, so that they give the tokens of one string.
  void addContent(std::vector<Part> &parts, Tree content, bool mayUseTools) {
    if (!content.is_array())
      content = Tree::array({std::move(content)});
    for (Tree &item : content) {
      Part::Kind kind = Part::Kind::Text;
      if (item.is_object()) {
        kind = kindOf(extract(item, {"type"}));
        Tree text = extract(item, {"text"});
        noteRest(item);
        item = std::move(text);
      }
      if (!item.is_string())
        throw Error(R"(a message's "content" must be a string, or a list of parts with a "text")");
      if (kind != Part::Kind::Text && !mayUseTools)
        throw Error(R"(only the assistant's content may have "python" and "python_output" parts)");
      if (kind != Part::Kind::Text || parts.back().kind != Part::Kind::Text)
        parts.push_back({.kind = kind});
      parts.back().text += item.get_ref<const std::string &>();
    }
  }

  std::vector<Passage> readChat(Tree messages, Tree system) {
    if (!messages.is_array())
      throw Error(Expected);
    if (!isBlank(system) && !(messages[0].is_object() && messages[0]["role"] == "system" &&
                              messages[0]["content"] == system))
      messages.insert(messages.begin(), Tree{{"role", "system"}, {"content", std::move(system)}});
    std::vector<Passage> turns;
    std::vector<std::string> instructions;
    for (Tree &message : messages) {
      if (!hasAny(message, RoleKeys))
        throw Error(R"(a message needs a "role" and a "content", or a "from" and a "value")");
      Passage::Speaker speaker = speakerOf(extract(message, RoleKeys));
      bool answers = speaker == Passage::Speaker::Assistant;
      bool counts = answers && countsBy(extract(message, {"weight"}));
      Tree content = extract(message, ContentKeys);
      message.erase("weight");
      noteRest(message);
      std::vector<Part> parts(1);
      addContent(parts, std::move(content), answers);
      if (speaker == Passage::Speaker::Nobody && turns.empty()) {
        instructions.push_back(std::move(parts[0].text));
        continue;
      }
      if (speaker != (turns.size() % 2 ? Passage::Speaker::Assistant : Passage::Speaker::User))
        throw Error("after any system message, user and assistant must take turns, the user first");
      turns.push_back(
          {std::move(parts), turns.empty(), speaker, counts, std::exchange(instructions, {})});
    }
    if (turns.size() < 2)
      throw Error("a chat needs a turn of the user and one of the assistant");
    return turns;
  }

  uint64_t skipped = 0;
  std::set<std::string> ignored;
};

} // namespace

bool startsWithRecord(TextInput &input) {
  std::string_view text = input.peek(1 << 10);
  size_t first = text.find_first_not_of(" \t\r\n");
  if (first == std::string_view::npos || (text[first] != '{' && text[first] != '['))
    return false;
  Tree value;
  try {
    value = JsonValues(input).parse();
  } catch (const InvalidJson &) {
    return false;
  }
  return isRecord(value) || isChat(value) ||
         (value.is_array() && !value.empty() && (isRecord(value[0]) || isChat(value[0])));
}

std::vector<std::string> readRecords(TextInput &input, const TakePassage &take) {
  RecordReader reader;
  JsonValues values(input);
  // Errors of the record start with its place, and those of `take` do not.
  auto read = [&](Tree record, const std::string &item) {
    std::vector<Passage> passages;
    try {
      passages = reader.read(std::move(record));
    } catch (const Error &error) {
      throw Error(values.place() + item + ": " + error.what());
    }
    for (Passage &passage : passages)
      take(std::move(passage));
  };
  while (values.next()) {
    Tree value = values.parse();
    if (!value.is_array() || value.empty() || isChat(value)) {
      read(std::move(value), "");
      continue;
    }
    for (size_t i = 0; i < value.size(); ++i)
      read(std::move(value[i]), ": item " + std::to_string(i + 1));
  }
  return reader.notes();
}

} // namespace nc
