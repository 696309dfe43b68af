#include "harness/serve/Calculator.h"

#include "harness/serve/Arithmetic.h"
#include "harness/serve/Prompts.h"

#include <algorithm>
#include <utility>

namespace nc {

Calculator::Calculator(Tokenizer tokenizer, int64_t vocabulary) : vocabulary(vocabulary) {
  for (auto [marker, name] : {std::pair{&callStart, "<|python_start|>"},
                              {&callEnd, "<|python_end|>"},
                              {&outputStart, "<|output_start|>"},
                              {&outputEnd, "<|output_end|>"}}) {
    std::optional<uint32_t> id = findMarker(tokenizer, name);
    if (!id)
      return;
    *marker = *id;
  }
  this->tokenizer = std::move(tokenizer);
}

void Calculator::readPrompt(std::span<const uint32_t> ids) {
  auto start = std::find(ids.rbegin(), ids.rend(), callStart);
  if (start == ids.rend())
    return;
  for (uint32_t id : ids.last(start - ids.rbegin() + 1)) {
    forced.clear();
    read(id);
  }
}

void Calculator::read(uint32_t id) {
  if (!tokenizer)
    return;
  if (id == callStart) {
    call.emplace();
  } else if (call && id == callEnd) {
    answer(*call);
    call.reset();
  } else if (call && call->size() <= MaxExpressionBytes) {
    *call += tokenizer->spellingOf(id);
  }
}

void Calculator::answer(const std::string &expression) {
  std::optional<std::string> value = evaluateArithmetic(expression);
  if (!value || !tokenizer)
    return;
  forced = tokenizer->encode(*value);
  forced.push_back(outputEnd);
  std::ranges::reverse(forced);
  forced.push_back(outputStart);
  if (std::ranges::max(forced) >= vocabulary)
    forced.clear();
}

std::optional<uint32_t> Calculator::takeForced() {
  if (forced.empty())
    return std::nullopt;
  uint32_t id = forced.back();
  forced.pop_back();
  return id;
}

} // namespace nc
