// Turns the bytes of one token after another into pieces of text.
#pragma once

#include <string>
#include <vector>

namespace nc {

/// Each piece is valid UTF-8, and none holds any part of a stop string. A byte that belongs to no
/// character becomes U+FFFD.
class TextStream {
public:
  explicit TextStream(std::vector<std::string> stops = {}) : stops(std::move(stops)) {}

  /// Returns the text that is now certain.
  std::string add(std::string_view bytes) { return take(bytes, false); }
  /// Returns what was held back.
  std::string finish() { return take({}, true); }
  /// Whether a stop string has ended the text.
  bool stopped() const { return hasStopped; }

private:
  std::string take(std::string_view bytes, bool isLast);

  std::vector<std::string> stops;
  /// The start of a character, and text that may yet become a stop string.
  std::string partial, held;
  bool hasStopped = false;
};

} // namespace nc
