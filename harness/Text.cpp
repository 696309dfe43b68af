#include "harness/Text.h"

#include <algorithm>

namespace nc {

size_t characterLength(std::string_view text) {
  auto byte = [&](size_t i) {
    return i < text.size() ? static_cast<unsigned char>(text[i]) : 0xFF;
  };
  int lead = byte(0);
  if (lead < 0x80)
    return 1;
  if (lead < 0xC2 || lead > 0xF4)
    return 0;
  size_t length = 2 + (lead >= 0xE0) + (lead >= 0xF0);
  for (size_t i = 1; i < length; ++i)
    if ((byte(i) & 0xC0) != 0x80)
      return 0;
  bool overlong = (lead == 0xE0 && byte(1) < 0xA0) || (lead == 0xF0 && byte(1) < 0x90);
  bool surrogate = lead == 0xED && byte(1) >= 0xA0;
  bool tooLarge = lead == 0xF4 && byte(1) >= 0x90;
  return overlong || surrogate || tooLarge ? 0 : length;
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
