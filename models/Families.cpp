// The list of families, and what their definitions share.
#include "models/Family.h"
#include "models/Layers.h"

using namespace llvm;

namespace nc::trace {

const Family &nanochatJaxFamily();
const Family &nanochatFamily();
const Family &gpt2Family();

ArrayRef<const Family *> families() {
  static const std::array all = {&nanochatJaxFamily(), &nanochatFamily(), &gpt2Family()};
  return all;
}

Key Key::flag(StringRef name, bool initial) { return {name, Type::Flag, initial}; }

Key Key::integer(StringRef name, std::optional<int64_t> initial, int64_t low, int64_t high) {
  Key key = number(name, std::nullopt, static_cast<double>(low), static_cast<double>(high));
  key.type = Type::Integer;
  key.nullable = !initial;
  if (initial)
    key.initial = *initial;
  return key;
}

Key Key::number(StringRef name, std::optional<double> initial, double low, double high) {
  return {name, Type::Number, initial ? *initial : Config::Value(), !initial, low, high};
}

Key Key::text(StringRef name, StringRef initial, std::vector<StringRef> choices) {
  return {
      .name = name, .type = Type::Text, .initial = initial.str(), .choices = std::move(choices)};
}

Key Key::orNull() const {
  Key key = *this;
  key.nullable = true;
  return key;
}

Key Key::withClass(KeyClass changed) const {
  Key key = *this;
  key.keyClass = changed;
  return key;
}

std::vector<Key> withCommonKeys(int64_t batchSize, std::vector<Key> own) {
  constexpr int64_t MaxBatch = 1 << 24;
  own.insert(
      own.begin(),
      {Key::text("dtype", "f32", {"f32", "bf16", "fp8"}).withClass(KeyClass::Compile),
       Key::integer("batch_size", batchSize, 1, MaxBatch).withClass(KeyClass::Compile),
       Key::integer("micro_batch_size", std::nullopt, 1, MaxBatch).withClass(KeyClass::Compile)});
  return own;
}

std::vector<Key> withDocumentKeys(std::vector<Key> own) {
  own.push_back(Key::flag("mask_documents", false));
  own.push_back(Key::integer("bos_token_id", std::nullopt, 0, MaxVocabulary));
  return own;
}

static int64_t bosOf(const Config &config) {
  // BOS is the first of the special tokens that end the vocabulary of nanochat's tokenizers.
  constexpr int64_t SpecialTokens = 9;
  return config.isNull("bos_token_id") ? config.integer("vocab_size") - SpecialTokens
                                       : config.integer("bos_token_id");
}

Error checkDocumentKeys(const Config &config) {
  if (!config.flag("mask_documents") && !config.isNull("bos_token_id"))
    return createStringError("bos_token_id does nothing without mask_documents=true");
  if (config.flag("mask_documents") &&
      (bosOf(config) < 0 || bosOf(config) >= config.integer("vocab_size")))
    return createStringError("mask_documents needs a bos_token_id below vocab_size");
  return Error::success();
}

Scope documentsOf(const Config &config, Tensor tokens) {
  return config.flag("mask_documents") ? findDocuments(tokens, bosOf(config)) : Scope();
}

Error checkMultiple(const Config &config, StringRef whole, StringRef part) {
  if (config.integer(whole) % config.integer(part) == 0)
    return Error::success();
  return createStringError(formatv("{0} ({1}) must be a multiple of {2} ({3})", whole,
                                   config.integer(whole), part, config.integer(part)));
}

Error checkRotaryHeads(const Config &config, StringRef width, StringRef heads, StringRef keyHeads) {
  if (Error error = checkMultiple(config, width, heads))
    return error;
  if (int64_t size = config.integer(width) / config.integer(heads); size % 2)
    return createStringError(
        formatv("the head size, {0} / {1}, is {2}; RoPE needs an even one", width, heads, size));
  return checkMultiple(config, heads, keyHeads);
}

} // namespace nc::trace
