// Text to token ids and back: bytes, characters, byte-level BPE, or a Hugging Face tokenizer.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace nc {
namespace hf {
class Pipeline;
} // namespace hf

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
/// Set on the id of a token that the model reads, but is not taught to predict.
constexpr uint32_t Uncounted = uint32_t{1} << 31;

/// Cheap to copy, and safe to share between threads.
class Tokenizer {
public:
  enum class Kind : uint8_t { Bytes, Characters, Bpe, HuggingFace };

  /// The 256 bytes, with no special tokens.
  Tokenizer();
  /// `pieces` are the bytes of each ordinary id. For BPE an id is also its merge rank, and every
  /// byte must be a piece. Characters need U+FFFD, which stands for all that are missing.
  Tokenizer(Kind kind, std::vector<std::string> pieces);
  explicit Tokenizer(std::shared_ptr<const hf::Pipeline> pipeline)
      : pipeline(std::move(pipeline)) {}

  /// Reads our JSON, Hugging Face's, or tiktoken's list of ranks. Errors start with `origin`. The
  /// settings of a Hugging Face file, such as its chat template, are looked for in `folder`.
  static Tokenizer parse(std::string_view text, const std::string &origin,
                         const std::string &folder = "");
  /// A folder stands for its tokenizer.json.
  static Tokenizer load(std::string path);
  std::string serialize() const;

  Kind kind() const;
  /// Special tokens included.
  uint32_t size() const;
  /// Null for any other kind.
  const hf::Pipeline *huggingFace() const { return pipeline.get(); }
  /// Whether the last ids are nanochat's special tokens.
  bool hasSpecials() const { return kind() == Kind::Characters || kind() == Kind::Bpe; }
  uint32_t idOf(Special token) const {
    return size() - SpecialCount + static_cast<uint32_t>(token);
  }

  /// What stands before and after the text of a prompt or a document.
  std::vector<uint32_t> prefix() const;
  std::vector<uint32_t> suffix() const;
  /// What training adds to each document, after the suffix.
  std::vector<uint32_t> endOfDocument() const;
  /// What ends generation.
  std::vector<uint32_t> endIds() const;

  /// Empty for a special or unknown id.
  std::string_view bytesOf(uint32_t id) const;
  /// The bytes of an ordinary token, and a name such as <|bos|> for a special one. The first token
  /// of a text may lose a space. An unknown id is U+FFFD, or nothing as in Hugging Face's library.
  std::string_view spellingOf(uint32_t id, bool isFirst = false) const;
  /// It need not be valid UTF-8.
  std::string decode(std::span<const uint32_t> ids) const;

  /// The spelling of a special token is ordinary text, but for a Hugging Face tokenizer.
  std::vector<uint32_t> encode(std::string_view text) const;

  /// Whether each id stands for the same token.
  bool operator==(const Tokenizer &other) const;

private:
  struct Tables;
  /// One of the two is null.
  std::shared_ptr<const Tables> tables;
  std::shared_ptr<const hf::Pipeline> pipeline;
};

} // namespace nc
