#include "harness/train/LanguageModel.h"

#include "harness/serve/Sampler.h"
#include "runtime/support/Clock.h"
#include "runtime/support/Error.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace nc {
namespace {

constexpr double Temperature = 0.8;

size_t findTokens(const Entry &entry, const std::string &name) {
  std::optional<size_t> index = findTensor(entry.arguments, name);
  if (!index || entry.arguments[*index].type != ElementType::I32 ||
      entry.arguments[*index].shape.size() != 2 || byteCount(entry.arguments[*index]) == 0)
    throw Error("not a language model: " + entry.name + " does not take '" + name +
                "' as i32[batch, time]");
  return *index;
}

} // namespace

TokenEntry::TokenEntry(Session &session, const Entry &entry, const std::string &result)
    : session(session), entry(entry), tokens(findTokens(entry, "tokens")) {
  if (result == "loss")
    targets = findTokens(entry, "targets");
  std::optional<size_t> index = findTensor(entry.results, result);
  if (!index || entry.results[*index].type != ElementType::F32 ||
      byteCount(entry.results[*index]) == 0)
    throw Error("not a language model: " + entry.name + " does not give '" + result + "' as f32");
  output = *index;
}

std::optional<int64_t> TokenEntry::vocabulary() const {
  const auto &range = entry.arguments[tokens].range;
  return range ? std::optional(range->second) : std::nullopt;
}

std::span<const float> TokenEntry::run(const Batch &batch) {
  session.set(entry, tokens, batch.tokens.view());
  if (targets)
    session.set(entry, *targets, batch.targets.view());
  session.run(entry);
  return session.result(entry, output).as<float>();
}

uint64_t parameterCount(const Entry &entry) {
  uint64_t count = 0;
  for (const TensorInfo &argument : entry.arguments)
    if (argument.role == Role::Parameter)
      count += elementCount(argument.shape);
  return count;
}

std::optional<Evaluation> evaluate(TokenEntry &loss, const ValidationRows &data,
                                   const Tokenizer &tokenizer, uint64_t maxBatches,
                                   const std::function<bool()> &cancelled) {
  uint64_t rows = loss.rows();
  uint64_t length = loss.length();
  std::optional<size_t> each = findTensor(loss.entry.results, "token_losses");
  if (each && byteCount(loss.entry.results[*each]) != rows * length * sizeof(float))
    each.reset();
  uint64_t chosen =
      maxBatches >= data.size() ? data.size() : std::min(data.size(), maxBatches * rows);

  double nats = 0;
  double textNats = 0;
  uint64_t counted = 0;
  uint64_t bytes = 0;
  for (uint64_t first = 0; first < chosen; first += rows) {
    if (cancelled())
      return std::nullopt;
    Batch batch(loss.rows(), loss.length());
    for (uint64_t row = 0; row < std::min(rows, chosen - first); ++row) {
      auto index = static_cast<uint64_t>(__uint128_t{first + row} * data.size() / chosen);
      batch.setRow(static_cast<int64_t>(row), data.read(index));
    }
    float mean = loss.run(batch)[0];
    const float *losses =
        each ? loss.session.result(loss.entry, *each).as<float>().data() : nullptr;
    std::span<int32_t> targets = batch.targets.as<int32_t>();
    for (size_t i = 0; i < targets.size(); ++i) {
      if (targets[i] < 0)
        continue;
      size_t size = tokenizer.bytesOf(targets[i]).size();
      double value = losses ? losses[i] : mean;
      nats += value;
      textNats += size > 0 ? value : 0;
      bytes += size;
      ++counted;
    }
  }
  if (counted == 0)
    return std::nullopt;
  data.verify();
  return Evaluation{nats / static_cast<double>(counted),
                    textNats / std::numbers::ln2 /
                        static_cast<double>(std::max<uint64_t>(bytes, 1))};
}

std::string sampleText(TokenEntry &forward, const Tokenizer &tokenizer, std::vector<uint32_t> ids,
                       int64_t maxTokens, double maxSeconds, uint64_t seed) {
  int64_t start = nanoseconds();
  Sampler sampler({.temperature = Temperature, .seed = seed});
  Sampler::Scratch scratch;
  std::vector<uint32_t> prefix = tokenizer.prefix(), endIds = tokenizer.endIds();
  Batch batch(forward.rows(), forward.length());
  for (int64_t made = 0; made < maxTokens && secondsSince(start) < maxSeconds; ++made) {
    // The model is causal, so whatever follows the context in the row does not matter.
    std::span context = std::span(ids).last(std::min<size_t>(ids.size(), forward.length()));
    std::ranges::copy(context, batch.tokens.as<uint32_t>().begin());
    std::span<const float> logits = forward.run(batch);
    size_t width = logits.size() / forward.rows() / forward.length();
    if (width == 0)
      throw Error("the logits are not of the shape [batch, time, vocabulary]");
    size_t known = std::min<size_t>(
        {width, tokenizer.size(), static_cast<size_t>(forward.vocabulary().value_or(INT32_MAX))});
    std::optional<uint32_t> id =
        sampler.draw(logits.subspan((context.size() - 1) * width, known), scratch);
    if (!id)
      throw Error("the logits are not finite");
    if (std::ranges::count(endIds, *id) > 0)
      break;
    ids.push_back(*id);
  }
  auto shown = std::ranges::mismatch(ids, prefix).in1;
  return tokenizer.decode({shown, ids.end()});
}

} // namespace nc
