// nanochat's tool. The model writes <|python_start|>6*7<|python_end|>, and is then made to write
// <|output_start|>42<|output_end|>. A call that has no value gets no answer.
#pragma once

#include "harness/data/Tokenizer.h"

#include <optional>

namespace nc {

/// Follows one sequence.
class Calculator {
public:
  /// One that never answers.
  Calculator() = default;
  /// It answers only if the tokenizer has the markers, and the model takes their ids.
  Calculator(Tokenizer tokenizer, int64_t vocabulary);

  /// Only a call that is open at the end of the prompt, or ends it, is still to be answered.
  void readPrompt(std::span<const uint32_t> ids);
  void read(uint32_t id);
  /// The token that must come next, if any.
  std::optional<uint32_t> takeForced();

private:
  void answer(const std::string &expression);

  std::optional<Tokenizer> tokenizer;
  int64_t vocabulary = 0;
  uint32_t callStart = 0, callEnd = 0, outputStart = 0, outputEnd = 0;
  /// The text of the call that is open.
  std::optional<std::string> call;
  /// The last comes first.
  std::vector<uint32_t> forced;
};

} // namespace nc
