// Turns files of text and chats into tokens, as a token file stores them.
#pragma once

#include "harness/data/Corpus.h"

namespace nc {

/// With a Hugging Face tokenizer, set on the first stored token of each document. No id could mark
/// that place: many models have no BOS, and their end of text also ends each turn of a chat.
constexpr uint32_t StartsDocument = uint32_t{1} << 30;

/// The bytes of a stored token. The top bit of two or four stands for `Uncounted`.
uint32_t widthFor(const Tokenizer &tokenizer);

/// Hands the stored tokens to `sink` in order, a few megabytes at a time.
CorpusSummary encodeFiles(const TextFiles &files, const Tokenizer &tokenizer, int threads,
                          const std::function<void(std::string_view)> &sink);

} // namespace nc
