// Of Debian's parsers only json-c takes all of Python's forms, and it turns the valid escapes of
// U+1D800 to U+1DFFF, and their like in other planes, into U+FFFD. So the forms are respelled here,
// in the pass that finds where a value ends.
#include "harness/data/JsonValues.h"

#include "runtime/support/Files.h"
#include "runtime/support/Json.h"

#include <charconv>

namespace nc {
namespace {

/// A value is parsed whole, in several times its size of memory.
constexpr size_t MaxValueBytes = 1 << 29;

bool isBlank(char c) { return c == ' ' || c == '\t' || c == '\r' || c == '\n'; }

bool isWordCharacter(unsigned char c) {
  return std::isalnum(c) || c == '-' || c == '+' || c == '.';
}

/// Whether the text starts with the \u escape of one of the 1024 code units from `first` on.
bool startsWithSurrogate(std::string_view text, unsigned first) {
  unsigned unit = 0;
  if (text.size() >= 6 && text.starts_with("\\u"))
    std::from_chars(text.data() + 2, text.data() + 6, unit, 16);
  return unit - first < 1024;
}

} // namespace

bool JsonValues::next() {
  line += std::ranges::count(input.peek(0).substr(0, length), '\n');
  input.skip(std::exchange(length, 0));
  while (true) {
    std::string_view text = input.peek(3);
    if (text.empty())
      return false;
    // Files that were joined with cat keep their byte order marks.
    size_t blank = isBlank(text[0]) ? 1 : text.size() - withoutBom(text).size();
    if (blank == 0)
      return true;
    line += text[0] == '\n';
    input.skip(blank);
  }
}

bool JsonValues::copyString(std::string &json) {
  json += '"';
  ++length;
  for (std::string_view text; !(text = ahead()).empty();) {
    size_t size =
        std::ranges::find_if(text, [](char c) { return c == '"' || c == '\\' || c == '\n'; }) -
        text.begin();
    if (text[0] == '\n')
      return false;
    if (text[0] == '"') {
      json += '"';
      ++length;
      return true;
    }
    if (text[0] == '\\') {
      bool high = startsWithSurrogate(text, 0xD800);
      bool pair = high && startsWithSurrogate(text.substr(6), 0xDC00);
      if (!pair && (high || startsWithSurrogate(text, 0xDC00))) {
        json += "\\uFFFD";
        length += 6;
        continue;
      }
      size = pair ? 12 : std::min<size_t>(2, text.size());
    }
    json += text.substr(0, size);
    length += size;
  }
  return false;
}

void JsonValues::copyWord(std::string &json) {
  std::string word;
  for (std::string_view text; !(text = ahead()).empty() && isWordCharacter(text[0]); ++length)
    word += text[0];
  double number = 0;
  auto [end, problem] = std::from_chars(word.data(), word.data() + word.size(), number);
  if (word == "NaN")
    json += "null";
  else if (word == "Infinity" || word == "-Infinity" ||
           (problem == std::errc::result_out_of_range && end == word.data() + word.size()))
    json += "1e308";
  else
    json += word;
}

nlohmann::json JsonValues::parse() {
  std::string json;
  int depth = 0;
  length = 0;
  for (std::string_view text; !(text = ahead()).empty();) {
    char c = text[0];
    if (c == '"') {
      if (!copyString(json))
        break;
    } else if (isWordCharacter(c)) {
      copyWord(json);
    } else {
      depth += (c == '[' || c == '{') - (c == ']' || c == '}');
      json += c;
      ++length;
    }
    if (depth <= 0 && !isBlank(c))
      break;
    if (length > MaxValueBytes)
      throw InvalidJson(
          place() +
          ": a JSON value does not end within 512 MiB; if it is a list, write it as JSON Lines");
  }
  try {
    return parseJson<nlohmann::json>(json, place());
  } catch (const Error &error) {
    throw InvalidJson(error.what());
  }
}

} // namespace nc
