// What python/ncc/tokenizer.py calls.
#include "harness/capi/Answer.h"
#include "harness/serve/Prompts.h"

using namespace nc;

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

/// Gives the size, whether the file is Hugging Face's, and then four lists, each after its length:
/// the prefix, the suffix, the ids that end generation, and what stands for a BOS.
bool ncc_tokenizer_open(const char *path, Tokenizer **opened, Answer *answer) {
  return answer->with([&] {
    const Tokenizer &tokenizer = *(*opened = new Tokenizer(Tokenizer::load(path)));
    std::vector<uint32_t> facts = {tokenizer.size(), tokenizer.huggingFace() != nullptr};
    for (const auto &list :
         {tokenizer.prefix(), tokenizer.suffix(), tokenizer.endIds(), bosOf(tokenizer)}) {
      facts.push_back(list.size());
      facts.insert(facts.end(), list.begin(), list.end());
    }
    return facts;
  });
}

void ncc_tokenizer_close(Tokenizer *tokenizer) { delete tokenizer; }

bool ncc_tokenizer_encode(const Tokenizer *tokenizer, const char *text, size_t bytes,
                          Answer *answer) {
  return answer->with([&] { return tokenizer->encode({text, bytes}); });
}

/// A role is 0 for the system, 1 for the user and 2 for the assistant.
bool ncc_tokenizer_encode_chat(const Tokenizer *tokenizer, const ChatMessage::Role *roles,
                               const char *const *contents, const size_t *sizes, size_t count,
                               Answer *answer) {
  return answer->with([&] {
    std::vector<ChatMessage> messages;
    messages.reserve(count);
    for (size_t i = 0; i < count; ++i)
      messages.push_back({roles[i], {contents[i], sizes[i]}});
    return promptOfChat(*tokenizer, messages).ids;
  });
}

bool ncc_tokenizer_byte_lengths(const Tokenizer *tokenizer, Answer *answer) {
  return answer->with([&] {
    std::vector<uint32_t> lengths(tokenizer->size());
    for (uint32_t id = 0; id < lengths.size(); ++id)
      lengths[id] = tokenizer->bytesOf(id).size();
    return lengths;
  });
}

bool ncc_tokenizer_decode(const Tokenizer *tokenizer, const uint32_t *ids, size_t count,
                          bool skipsSpecial, Answer *answer) {
  return answer->with([&] {
    std::vector<uint32_t> kept(ids, ids + count);
    std::erase_if(kept,
                  [&](uint32_t id) { return skipsSpecial && tokenizer->bytesOf(id).empty(); });
    return tokenizer->decode(kept);
  });
}
}
// NOLINTEND(readability-identifier-naming)
