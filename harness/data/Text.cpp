#include "harness/data/Text.h"

#include <algorithm>
#include <utf8.h>

namespace nc {

size_t validLength(std::string_view text) {
  return utf8::find_invalid(text.begin(), text.end()) - text.begin();
}

size_t characterLength(std::string_view text) {
  for (size_t length = 1; length <= std::min<size_t>(text.size(), 4); ++length)
    if (utf8::is_valid(text.begin(), text.begin() + length))
      return length;
  return 0;
}

std::string printable(std::string_view bytes) {
  std::string text;
  while (!bytes.empty()) {
    size_t length = characterLength(bytes);
    auto lead = static_cast<unsigned char>(bytes[0]);
    bool control = (lead < ' ' && lead != '\n' && lead != '\t') || lead == 0x7F ||
                   (length == 2 && lead == 0xC2 && static_cast<unsigned char>(bytes[1]) < 0xA0);
    text += length == 0 || control ? ReplacementCharacter : bytes.substr(0, length);
    bytes.remove_prefix(std::max<size_t>(length, 1));
  }
  return text;
}

std::string escapeHtml(std::string_view bytes) {
  std::string html;
  for (char c : printable(bytes)) {
    if (std::string_view("<>&\"'").find(c) == std::string_view::npos)
      html += c;
    else
      html += "&#" + std::to_string(c) + ";";
  }
  return html;
}

std::string withCommas(unsigned long number) {
  std::string digits = std::to_string(number);
  for (size_t end = digits.size(); end > 3; end -= 3)
    digits.insert(end - 3, ",");
  return digits;
}

std::string countOf(unsigned long number, const std::string &noun) {
  return withCommas(number) + " " + noun + (number == 1 ? "" : "s");
}

} // namespace nc
