// `tokenizer train`, `tokenizer encode` and `tokenizer decode`.
#pragma once

#include "harness/data/Documents.h"

namespace nc {

struct TokenizeOptions {
  TextFiles data;
  std::string kind = "bpe";
  int64_t size = 32768;
  std::string tokenizer;
  std::string tokenFile;
  std::string output;
  bool printIds = false;
  int64_t threads = 1;
};

void trainTokenizerCommand(const TokenizeOptions &options);
void encodeCommand(const TokenizeOptions &options);
void decodeCommand(const TokenizeOptions &options);

} // namespace nc
