// Regular expressions, through PCRE2.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

struct pcre2_real_code_8;          // NOLINT(readability-identifier-naming)
struct pcre2_real_match_context_8; // NOLINT(readability-identifier-naming)
struct pcre2_real_match_data_8;    // NOLINT(readability-identifier-naming)

namespace nc {

/// Threads may share one.
class Regex {
public:
  enum class Kind : uint8_t {
    /// Searches any bytes.
    Bytes,
    /// Matches only at the start that it is given, in text that must be valid UTF-8.
    AnchoredUnicode
  };

  explicit Regex(std::string_view expression, Kind kind = Kind::Bytes);
  ~Regex();
  Regex(const Regex &) = delete;
  Regex &operator=(const Regex &) = delete;

private:
  friend class Matcher;
  pcre2_real_code_8 *code;
  pcre2_real_match_context_8 *context;
};

/// For one thread.
class Matcher {
public:
  explicit Matcher(const Regex &regex);
  ~Matcher();
  Matcher(const Matcher &) = delete;
  Matcher &operator=(const Matcher &) = delete;

  /// The first match from `start` on. Throws if the text is too much for PCRE2.
  std::optional<std::string_view> find(std::string_view text, size_t start);

private:
  const Regex &regex;
  pcre2_real_match_data_8 *match;
};

} // namespace nc
