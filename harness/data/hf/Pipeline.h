// A Hugging Face tokenizer.json, which gives the ids of the `tokenizers` library or is refused.
//
//   text -> added tokens -> normalizer -> normalized added tokens -> pre-tokenizer -> BPE
#pragma once

#include "harness/data/hf/AddedTokens.h"
#include "harness/data/hf/ChatTemplate.h"
#include "harness/data/hf/PreTokenizer.h"

namespace nc::hf {

/// An added token, from which on a text's ids do not depend on what came before.
struct Anchor {
  size_t offset = 0;
  /// Among the ids.
  size_t index = 0;
};

struct EncodeOptions {
  /// Whether the text goes on from where `canCut` has allowed it to be cut.
  bool continues = false;
  /// A character that `Pipeline::guard` has put into the text. It gives no token.
  std::string_view guard;
  std::vector<Anchor> *anchors = nullptr;
};

/// Safe to share between threads.
class Pipeline {
public:
  /// `folder` is searched for settings, unless it is empty.
  static std::shared_ptr<const Pipeline> read(nlohmann::json file, const std::string &folder);
  Pipeline(const Section &file, std::string serialized);

  /// Without `prefix` and `suffix`. The spelling of a special token gives that token.
  std::vector<uint32_t> encode(std::string_view text, const EncodeOptions &options = {}) const;
  /// Whether the two give the same ids one after the other as joined, judging by where they meet.
  bool canCut(std::string_view before, std::string_view after) const;

  /// Breaks each spelling of a special token with `mark`, so that it is encoded as ordinary text.
  /// With `allMarkers`, it also breaks the other tags that the chat template names.
  std::string guard(std::string_view text, std::string_view mark, bool allMarkers) const;
  /// Throws ChatRefused if there is none.
  const ChatTemplate &chatTemplate() const;
  bool hasChatTemplate() const { return ownTemplate.has_value(); }

  /// Whether each id stands for the same token. Text may still be split in another way.
  bool hasVocabularyOf(const Pipeline &other) const;
  std::shared_ptr<const Pipeline> withSettingsOf(const Pipeline &other) const;

  struct Token {
    std::string spelling;
    /// At the start of a text.
    std::string firstSpelling;
    /// The text that it stands for. Empty if it is special.
    std::string bytes;
    /// Its name in the file, if it is special, or is added and a tag that the chat template names.
    std::string marker;

    bool isMarker() const { return !marker.empty(); }
  };
  /// By id. The file may leave gaps.
  std::vector<Token> tokens;
  /// What the post-processor puts around a text.
  std::vector<uint32_t> prefix, suffix;
  std::optional<uint32_t> bos, eos;
  /// What ends generation, `eos` included.
  std::vector<uint32_t> endIds;
  /// The file, with its settings inside.
  const std::string serialized;
  const bool hasSettings;

private:
  std::optional<uint32_t> find(std::string_view name) const;
  void readTokens(const Section &file, std::string_view templateSource);
  void readPostProcessor(const Section &section);
  void encodeNormalized(std::string_view text, bool isFirst, bool continues, std::string_view guard,
                        std::vector<uint32_t> &ids) const;
  void encodeWords(std::string_view text, bool isFirst, std::string_view guard,
                   std::vector<uint32_t> &ids) const;

  BpeModel model;
  Normalizer normalizer;
  PreTokenizer preTokenizer;
  /// The ids of the added tokens, by their names.
  TextMap<uint32_t> added;
  /// Those that are found before the normalizer, and after it.
  AddedTokens rawTokens, normalizedTokens;
  /// The special tokens, and all markers, as they are spelled before the normalizer.
  AddedTokens specials, markers;
  std::optional<ChatTemplate> ownTemplate;
};

} // namespace nc::hf
