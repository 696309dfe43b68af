// Reads documents and chats from text files and JSON Lines.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace nc {

struct TextFiles {
  std::vector<std::string> paths;
  /// In plain text, a line that holds just this ends a document. Without it a file is one document.
  std::optional<std::string> separator;
};

/// A turn of a chat, or a stretch of a document that can be tokenized by itself.
struct Passage {
  enum class Speaker : uint8_t { Nobody, User, Assistant };
  std::string text;
  bool startsDocument = false;
  Speaker speaker = Speaker::Nobody;
};

/// The name or the first line tells JSON Lines from text. A byte order mark is dropped, UTF-16
/// becomes UTF-8, and in plain text CRLF becomes LF. Throws if the file holds no text.
void readPassages(const std::string &path, const std::optional<std::string> &separator,
                  const std::function<void(Passage)> &take);
/// The same for a file that is in memory already.
void parsePassages(std::string_view text, const std::string &path,
                   const std::optional<std::string> &separator,
                   const std::function<void(Passage)> &take);

} // namespace nc
