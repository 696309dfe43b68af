#include "harness/serve/TextStream.h"

#include "harness/data/Text.h"

#include <algorithm>

namespace nc {

/// Whether more bytes could make a character of these. Some first bytes need a high second one.
static bool isUnfinished(std::string_view bytes) {
  return bytes.size() < 4 && (characterLength(std::string(bytes) + "\x80\x80\x80") > 0 ||
                              characterLength(std::string(bytes) + "\xA0\x80\x80") > 0);
}

std::string TextStream::take(std::string_view bytes, bool isLast) {
  if (hasStopped)
    return {};
  partial += bytes;
  std::string_view rest = partial;
  while (!rest.empty()) {
    size_t length = characterLength(rest);
    bool waits = length == 0 && isUnfinished(rest);
    if (waits && !isLast)
      break;
    held += length > 0 ? rest.substr(0, length) : ReplacementCharacter;
    rest.remove_prefix(waits ? rest.size() : std::max<size_t>(length, 1));
  }
  partial.erase(0, partial.size() - rest.size());

  size_t certain = std::string::npos;
  for (const std::string &stop : stops)
    certain = std::min(certain, held.find(stop));
  hasStopped = certain != std::string::npos;
  if (!hasStopped && !isLast) {
    auto begins = [&](const std::string &stop) {
      return stop.starts_with(std::string_view(held).substr(certain));
    };
    for (certain = 0; certain < held.size() && std::ranges::none_of(stops, begins);)
      certain += characterLength(std::string_view(held).substr(certain));
  }
  std::string text = held.substr(0, certain);
  held.erase(0, certain);
  return text;
}

} // namespace nc
