// Text to token ids and back: bytes, characters, or byte-level BPE.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace nc {

/// nanochat's special tokens, in the order of their ids, which follow the ordinary ones.
enum class Special : uint8_t {
  Bos,
  UserStart,
  UserEnd,
  AssistantStart,
  AssistantEnd,
  PythonStart,
  PythonEnd,
  OutputStart,
  OutputEnd
};
constexpr uint32_t SpecialCount = 9;
constexpr uint32_t MaxVocabulary = 1 << 24;

/// Cheap to copy, and safe to share between threads.
class Tokenizer {
public:
  enum class Kind : uint8_t { Bytes, Characters, Bpe };

  /// The 256 bytes, with no special tokens.
  Tokenizer();
  /// `pieces` are the bytes of each ordinary id. For BPE an id is also its merge rank, and every
  /// byte must be a piece. Characters need U+FFFD, which stands for all that are missing.
  Tokenizer(Kind kind, std::vector<std::string> pieces);

  /// Reads our JSON, or tiktoken's list of ranks. Errors start with `origin`.
  static Tokenizer parse(std::string_view text, const std::string &origin);
  static Tokenizer load(const std::string &path);
  std::string serialize() const;

  Kind kind() const;
  /// Special tokens included.
  uint32_t size() const;
  bool hasSpecials() const { return kind() != Kind::Bytes; }
  uint32_t idOf(Special token) const {
    return size() - SpecialCount + static_cast<uint32_t>(token);
  }
  /// Empty for a special or unknown id.
  std::string_view bytesOf(uint32_t id) const;

  /// The bytes of an ordinary token, and a name such as <|bos|> for a special one.
  std::string_view spellingOf(uint32_t id) const;

  /// The spelling of a special token is ordinary text.
  std::vector<uint32_t> encode(std::string_view text) const;

  bool operator==(const Tokenizer &other) const;

private:
  struct Tables;
  std::shared_ptr<const Tables> tables;
};

} // namespace nc
