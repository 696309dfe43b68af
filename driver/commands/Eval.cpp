// `ncc eval`: the loss of the model as it decodes, which shows what int8 or bf16 costs.
#include "driver/commands/Infer.h"
#include "harness/data/Split.h"

#include <cmath>
#include <fmt/core.h>
#include <numbers>
#include <numeric>

namespace nc {
namespace {

constexpr int64_t RowsAtOnce = 64;

double lossOf(std::span<const float> logits, uint32_t target) {
  float peak = std::ranges::max(logits);
  double sum = 0;
  for (float logit : logits)
    sum += std::exp(logit - peak);
  return std::log(sum) + peak - logits[target];
}

struct Totals {
  double nats = 0, textNats = 0;
  uint64_t tokens = 0, bytes = 0;

  /// Each id but the first is a target. It stops once there are `maxTokens`.
  void addRow(Decoder &decoder, const Tokenizer &tokenizer, std::span<const uint32_t> ids,
              uint64_t maxTokens) {
    const DecoderLimits &limits = decoder.limits();
    std::vector<int32_t> pages(pagesFor(limits.context));
    std::iota(pages.begin(), pages.end(), 0);
    for (int64_t first = 0, end = std::ssize(ids) - 1; first < end && tokens < maxTokens;
         first += limits.decodeRows) {
      std::vector<TokenRow> rows;
      for (int64_t at = first; at < std::min(first + limits.decodeRows, end); ++at)
        rows.push_back({ids[at] & ~Uncounted, at, pages});
      std::span<const float> logits = decoder.decode(rows);
      for (const TokenRow &row : rows)
        if (uint32_t target = ids[row.position + 1]; target < Uncounted && tokens < maxTokens)
          add(lossOf(logits.subspan((row.position - first) * limits.logits, limits.logits), target),
              tokenizer.bytesOf(target).size());
    }
  }

  void add(double loss, size_t size) {
    nats += loss;
    textNats += size > 0 ? loss : 0;
    bytes += size;
    ++tokens;
  }
};

} // namespace

void evalCommand(InferOptions model, const EvalOptions &options) {
  for (const std::string &path : options.data.paths)
    if (!model.fallbackTokenizer)
      model.fallbackTokenizer = tokenizerOfFile(path);
  OpenCheckpoint checkpoint(model, {RowsAtOnce}, 1);
  const DecoderLimits &limits = checkpoint.decoder().limits();
  Corpus corpus(options.data, checkpoint.tokenizer, static_cast<int>(model.request.threads));
  int64_t known = std::min(limits.vocabulary, limits.logits);
  if (std::cmp_greater_equal(corpus.summary().largestId, known))
    throw Error("the data has the token " + std::to_string(corpus.summary().largestId) +
                ", but the model's vocabulary has " + std::to_string(known));

  ValidationRows rows(corpus, {}, limits.context);
  if (rows.size() == 0)
    throw Error(rows.leftOut().explain("the data has no token to predict", limits.context));
  for (const std::string &line : rows.leftOut().describe(limits.context))
    fmt::print(stderr, "warning: leaving out {}\n", line);

  Totals totals;
  uint64_t maxTokens = options.maxTokens;
  for (uint64_t row = 0; row < rows.size() && totals.tokens < maxTokens; ++row)
    totals.addRow(checkpoint.decoder(), checkpoint.tokenizer, rows.read(row), maxTokens);
  rows.verify();
  if (!std::isfinite(totals.nats))
    throw Error("the model's logits are not finite");
  std::printf("{\"loss\":%.6f,\"bpb\":%.6f,\"tokens\":%lu}\n",
              totals.nats / static_cast<double>(totals.tokens),
              totals.textNats / std::numbers::ln2 /
                  static_cast<double>(std::max<uint64_t>(totals.bytes, 1)),
              totals.tokens);
}

} // namespace nc
