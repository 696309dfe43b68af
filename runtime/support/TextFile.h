// Text as editors and shells save it: with a byte order mark, or in UTF-16.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace nc {

/// Whether the bytes start with the byte order mark of UTF-16.
bool isUtf16(std::string_view bytes);

/// Drops a byte order mark. UTF-16, which must have one, is converted into `converted`, and the
/// result then points there. Errors start with `origin`.
std::string_view asUtf8(std::string_view bytes, const std::string &origin, std::string &converted);

/// A file of at most `limit` bytes, through `asUtf8`.
std::string readText(const std::string &path, uint64_t limit);

} // namespace nc
