// UTF-8, and making any bytes safe to show.
#pragma once

#include <string>
#include <string_view>

namespace nc {

constexpr std::string_view ReplacementCharacter = "\xEF\xBF\xBD";

/// How many bytes at the start of `text` are valid UTF-8.
size_t validLength(std::string_view text);
/// The length of the character that `text` starts with, or 0 if that is not valid UTF-8.
size_t characterLength(std::string_view text);

/// Invalid bytes and control characters, but for tab and newline, become U+FFFD.
std::string printable(std::string_view bytes);
std::string escapeHtml(std::string_view bytes);

/// Such as "1,234,567".
std::string withCommas(unsigned long number);
/// Such as "1 chat" and "2,000 chats".
std::string countOf(unsigned long number, const std::string &noun);

} // namespace nc
