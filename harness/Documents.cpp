#include "harness/Documents.h"

#include "harness/WordSplitter.h"
#include "runtime/Files.h"
#include "runtime/Json.h"
#include "runtime/TextFile.h"

namespace nc {
namespace {

constexpr size_t PassageBytes = 1 << 16;
/// Unlike JSON Lines, one list must be parsed whole, in several times its size of memory.
constexpr size_t MaxListBytes = 1 << 29;

using Take = std::function<void(Passage)>;

void refuseOtherFormats(std::string_view bytes, const std::string &path) {
  constexpr std::pair<std::string_view, const char *> Formats[] = {
      {"PAR1\x15", "a Parquet file"},         {"\x89HDF", "an HDF5 file"},
      {"\x1F\x8B\x08", "a gzip archive"},     {"PK\x03\x04", "a zip archive"},
      {"\x28\xB5\x2F\xFD", "a zstd archive"}, {"\x93NUMPY", "a NumPy array"},
      {"\x89NCX", "a compiled model"},        {"\x89NCT", "a token file"}};
  for (auto [magic, name] : Formats)
    if (bytes.starts_with(magic))
      throw Error(path + " is " + name + ", not text or JSON Lines");
}

/// Removes the first line from `text`, and returns it without its ending.
std::string_view takeLine(std::string_view &text) {
  std::string_view line = text.substr(0, text.find('\n'));
  text.remove_prefix(std::min(text.size(), line.size() + 1));
  return line.ends_with('\r') ? line.substr(0, line.size() - 1) : line;
}

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view Blanks = " \t\r\n";
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(Blanks)));
  return text.substr(0, text.find_last_not_of(Blanks) + 1);
}

void readDocument(std::string_view text, const Take &take) {
  for (bool first = true; !text.empty(); first = false) {
    std::string_view part = text.substr(0, nextSafeCut(text, PassageBytes));
    text.remove_prefix(part.size());
    Passage passage{.startsDocument = first};
    for (size_t at; (at = part.find("\r\n")) != std::string_view::npos; part.remove_prefix(at + 1))
      passage.text += part.substr(0, at);
    passage.text += part;
    take(std::move(passage));
  }
}

void readSeparated(std::string_view text, std::string_view separator, const Take &take) {
  while (!text.empty()) {
    const char *begin = nullptr;
    const char *end = nullptr;
    while (!text.empty()) {
      std::string_view line = takeLine(text);
      if (trimmed(line) == separator)
        break;
      if (!trimmed(line).empty()) {
        begin = begin ? begin : line.data();
        end = line.data() + line.size();
      }
    }
    readDocument({begin, end}, take);
  }
}

void readChat(nlohmann::json &messages, const Take &take) {
  std::string system;
  size_t turns = 0;
  for (nlohmann::json &message : messages) {
    if (!message.is_object() || !message["content"].is_string())
      throw Error(R"(a message needs a "role" and a string "content")");
    auto content = message["content"].get<std::string>();
    if (message["role"] == "system" && turns == 0) {
      system += content + "\n\n";
      continue;
    }
    if (message["role"] != "system" && message["role"] != "user" && message["role"] != "assistant")
      throw Error(R"(a "role" must be "system", "user" or "assistant")");
    bool fromUser = turns % 2 == 0;
    if (message["role"] != (fromUser ? "user" : "assistant"))
      throw Error("after any system message, user and assistant must take turns, the user first");
    take({std::exchange(system, "") + content, turns++ == 0,
          fromUser ? Passage::Speaker::User : Passage::Speaker::Assistant});
  }
  if (turns < 2)
    throw Error("a chat needs a turn of the user and one of the assistant");
}

void readRecord(nlohmann::json record, const Take &take) {
  if (record.is_object())
    record = nlohmann::json(std::move(record[record.contains("messages") ? "messages" : "text"]));
  if (record.is_array())
    return readChat(record, take);
  if (!record.is_string())
    throw Error(R"(a record needs a string "text", or a list of "messages")");
  if (auto &text = record.get_ref<std::string &>(); !text.empty())
    take({std::move(text), true});
}

/// Errors of the record start with `place`, and those of `take` do not.
void readRecordAt(nlohmann::json record, const std::string &place, const Take &take) {
  std::vector<Passage> passages;
  try {
    readRecord(std::move(record), [&](Passage part) { passages.push_back(std::move(part)); });
  } catch (const Error &error) {
    throw Error(place + ": " + error.what());
  }
  for (Passage &passage : passages)
    take(std::move(passage));
}

void readJsonLines(std::string_view text, const std::string &path, const Take &take) {
  for (size_t number = 1; !text.empty(); ++number) {
    // Files that were joined with cat keep their byte order marks.
    std::string_view line = withoutBom(takeLine(text));
    if (trimmed(line).empty())
      continue;
    std::string place = path + ":" + std::to_string(number);
    readRecordAt(parseJson<nlohmann::json>(line, place), place, take);
  }
}

/// Whether the text is one list, and not a bare chat on each of several lines.
bool isOneList(std::string_view text) {
  text = trimmed(text);
  if (!text.starts_with('['))
    return false;
  std::string_view first = takeLine(text);
  return text.empty() || !nlohmann::json::accept(first);
}

void readList(std::string_view text, const std::string &path, const Take &take) {
  if (text.size() > MaxListBytes)
    throw Error(path + " is one JSON list of over 512 MiB; write it as JSON Lines");
  auto list = parseJson<nlohmann::json>(text, path);
  if (!list.empty() && list.front().contains("role"))
    return readRecordAt(std::move(list), path + ":1", take);
  for (size_t i = 0; i < list.size(); ++i)
    readRecordAt(std::move(list[i]), path + ": item " + std::to_string(i + 1), take);
}

bool isJson(std::string path, std::string_view text) {
  std::ranges::transform(path, path.begin(), [](unsigned char c) { return std::tolower(c); });
  if (path.ends_with(".jsonl") || path.ends_with(".ndjson") || path.ends_with(".json"))
    return true;
  // The name of a pipe says nothing, so the first line decides.
  if (path.ends_with(".txt") || !text.starts_with('{'))
    return false;
  try {
    auto first = parseJson<nlohmann::json>(takeLine(text), path);
    return first.contains("text") || first.contains("messages");
  } catch (const Error &) {
    return false;
  }
}

} // namespace

void readPassages(const std::string &path, const std::optional<std::string> &separator,
                  const Take &take) {
  parsePassages(MappedFile(path).bytes(), path, separator, take);
}

void parsePassages(std::string_view text, const std::string &path,
                   const std::optional<std::string> &separator, const Take &take) {
  refuseOtherFormats(text, path);
  std::string converted;
  text = asUtf8(text, path, converted);

  bool any = false;
  auto noted = [&](Passage passage) {
    any = true;
    take(std::move(passage));
  };
  if (isJson(path, text))
    (isOneList(text) ? readList : readJsonLines)(text, path, noted);
  else if (separator)
    readSeparated(text, trimmed(*separator), noted);
  else
    readDocument(text, noted);
  if (!any)
    throw Error(path + " is empty: it holds no text");
}

} // namespace nc
