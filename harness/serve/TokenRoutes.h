// The routes by which a client tokenizes as the server does, in the form that vLLM gave them. Each
// gives JSON, or throws ApiError.
#pragma once

#include "harness/data/Tokenizer.h"

namespace nc {

std::string describeTokenizer(const Tokenizer &tokenizer);
std::string tokenize(std::string_view body, const Tokenizer &tokenizer, int64_t context);
std::string detokenize(std::string_view body, const Tokenizer &tokenizer);

} // namespace nc
