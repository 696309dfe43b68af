// Reads documents and chats from text files and JSON Lines.
#pragma once

#include "harness/data/TextInput.h"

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

/// Text, or in the assistant's turn, a call of its tool or the tool's answer.
struct Part {
  enum class Kind : uint8_t { Text, Python, PythonOutput };
  std::string text;
  Kind kind = Kind::Text;
};

/// A turn of a chat, or a stretch of a document that can be tokenized by itself.
struct Passage {
  enum class Speaker : uint8_t { Nobody, User, Assistant };
  /// At least one.
  std::vector<Part> parts;
  bool startsDocument = false;
  Speaker speaker = Speaker::Nobody;
  /// Whether the model is taught to write it.
  bool counts = true;
  /// In a chat's first turn, the system messages that come before it.
  std::vector<std::string> system;

  /// Puts those at the start of the text, each before a blank line, as nanochat does.
  void foldSystem();
};

using TakePassage = std::function<void(Passage)>;

/// The name or the first value tells JSON from text. In plain text CRLF becomes LF. Says on
/// standard error what it has skipped, and throws if the file holds no text.
void readPassages(const std::string &path, const std::optional<std::string> &separator,
                  const TakePassage &take);
/// The same for an open file, whose format goes by `name`. Returns the notes instead.
std::vector<std::string> parsePassages(TextInput &input, const std::string &name,
                                       const std::optional<std::string> &separator,
                                       const TakePassage &take);

} // namespace nc
