// Learns a vocabulary from text.
#pragma once

#include "harness/data/Documents.h"
#include "harness/data/Tokenizer.h"

namespace nc {

/// At most `size` tokens, special ones included; fewer if the text runs out. Characters keep the
/// commonest, and BPE merges the commonest pair again and again.
Tokenizer trainTokenizer(Tokenizer::Kind kind, uint32_t size, const TextFiles &files);

} // namespace nc
