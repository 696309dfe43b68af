#include "harness/Documents.h"

#include "harness/WordSplitter.h"
#include "runtime/Files.h"
#include "runtime/Json.h"

#include <iconv.h>

namespace nc {
namespace {

constexpr size_t PassageBytes = 1 << 16;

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

std::string fromUtf16(std::string_view bytes, const std::string &path) {
  std::string text(bytes.size() / 2 * 3, '\0');
  char *in = const_cast<char *>(bytes.data());
  char *out = text.data();
  size_t inLeft = bytes.size();
  size_t outLeft = text.size();
  iconv_t converter = iconv_open("UTF-8", "UTF-16");
  if (reinterpret_cast<intptr_t>(converter) != -1) {
    iconv(converter, &in, &inLeft, &out, &outLeft);
    iconv_close(converter);
  }
  if (inLeft > 0)
    throw Error(path + ": cannot read UTF-16 at byte " + std::to_string(bytes.size() - inLeft));
  text.resize(text.size() - outLeft);
  return text;
}

/// Removes the first line from `text`, and returns it without its ending.
std::string_view takeLine(std::string_view &text) {
  std::string_view line = text.substr(0, text.find('\n'));
  text.remove_prefix(std::min(text.size(), line.size() + 1));
  return line.ends_with('\r') ? line.substr(0, line.size() - 1) : line;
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
      if (line == separator)
        break;
      if (!line.empty()) {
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
    throw Error(R"(a line needs a string "text", or a list of "messages")");
  if (auto &text = record.get_ref<std::string &>(); !text.empty())
    take({std::move(text), true});
}

void readJsonLines(std::string_view text, const std::string &path, const Take &take) {
  std::vector<Passage> passages;
  for (size_t number = 1; !text.empty(); ++number) {
    std::string_view line = takeLine(text);
    if (line.find_first_not_of(" \t") == std::string_view::npos)
      continue;
    std::string place = path + ":" + std::to_string(number);
    auto record = parseJson<nlohmann::json>(line, place);
    try {
      readRecord(std::move(record), [&](Passage part) { passages.push_back(std::move(part)); });
    } catch (const Error &error) {
      throw Error(place + ": " + error.what());
    }
    for (Passage &passage : std::exchange(passages, {}))
      take(std::move(passage));
  }
}

bool isJsonLines(std::string path, std::string_view text) {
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
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF"))
    text = converted = fromUtf16(text, path);
  text = withoutBom(text);

  bool any = false;
  auto noted = [&](Passage passage) {
    any = true;
    take(std::move(passage));
  };
  if (isJsonLines(path, text))
    readJsonLines(text, path, noted);
  else if (separator)
    readSeparated(text, *separator, noted);
  else
    readDocument(text, noted);
  if (!any)
    throw Error(path + " is empty: it holds no text");
}

} // namespace nc
