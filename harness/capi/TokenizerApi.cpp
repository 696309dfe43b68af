// What python/ncc/tokenizer.py calls. A function hands its result to `take` and returns true, or
// hands over a message and returns false, so the caller frees nothing but the tokenizer.
#include "harness/data/Tokenizer.h"

#include <exception>

using nc::Tokenizer;

namespace {

using Take = void (*)(const void *data, size_t bytes);

template <typename Work> bool answer(Take take, const Work &work) {
  try {
    auto result = work();
    take(result.data(), result.size() * sizeof result[0]);
    return true;
  } catch (const std::exception &error) {
    take(error.what(), std::string_view(error.what()).size());
    return false;
  }
}

} // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

/// Gives the size, whether the file is Hugging Face's, and then three lists, each after its length:
/// the prefix, the suffix and the ids that end generation.
bool ncc_tokenizer_open(const char *path, Tokenizer **opened, Take take) {
  return answer(take, [&] {
    const Tokenizer &tokenizer = *(*opened = new Tokenizer(Tokenizer::load(path)));
    std::vector<uint32_t> facts = {tokenizer.size(), tokenizer.huggingFace() != nullptr};
    for (const auto &list : {tokenizer.prefix(), tokenizer.suffix(), tokenizer.endIds()}) {
      facts.push_back(list.size());
      facts.insert(facts.end(), list.begin(), list.end());
    }
    return facts;
  });
}

void ncc_tokenizer_close(Tokenizer *tokenizer) { delete tokenizer; }

bool ncc_tokenizer_encode(const Tokenizer *tokenizer, const char *text, size_t bytes, Take take) {
  return answer(take, [&] { return tokenizer->encode({text, bytes}); });
}

bool ncc_tokenizer_decode(const Tokenizer *tokenizer, const uint32_t *ids, size_t count,
                          bool skipsSpecial, Take take) {
  return answer(take, [&] {
    std::vector<uint32_t> kept(ids, ids + count);
    std::erase_if(kept,
                  [&](uint32_t id) { return skipsSpecial && tokenizer->bytesOf(id).empty(); });
    return tokenizer->decode(kept);
  });
}
}
// NOLINTEND(readability-identifier-naming)
