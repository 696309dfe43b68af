#include "harness/commands/Tokenize.h"

#include "harness/data/Corpus.h"
#include "harness/data/Text.h"
#include "harness/data/TokenizerTraining.h"
#include "runtime/support/Error.h"
#include "runtime/support/Files.h"
#include "runtime/support/Inputs.h"

#include <fmt/core.h>

namespace nc {
namespace {

/// Prints what `show` gives for each id and its position.
template <typename Show> void printTokens(const Corpus &corpus, const Show &show) {
  std::vector<uint32_t> ids;
  for (uint64_t start = 0; start < corpus.size() && !std::ferror(stdout); start += ids.size()) {
    ids.resize(std::min<uint64_t>(corpus.size() - start, 1 << 16));
    corpus.read(start, ids);
    std::string text;
    for (size_t i = 0; i < ids.size(); ++i)
      text += show(ids[i] & ~Uncounted, start + i);
    std::fwrite(text.data(), 1, text.size(), stdout);
  }
}

} // namespace

void trainTokenizerCommand(const TokenizeOptions &options) {
  OutputFile output(options.output);
  Tokenizer tokenizer =
      trainTokenizer(options.kind == "bpe" ? Tokenizer::Kind::Bpe : Tokenizer::Kind::Characters,
                     options.size, options.data);
  output.write(tokenizer.serialize());
  output.commit(Sync::Yes);
  fmt::print(stderr, "{}: {} tokens; train with --set vocab_size={}\n", options.output,
             withCommas(tokenizer.size()), tokenizer.size());
}

void encodeCommand(const TokenizeOptions &options) {
  if (options.output.empty() && !options.printIds)
    throw UsageError("give -o FILE or --print-ids");
  checkOutputs({options.output});
  Tokenizer tokenizer =
      options.tokenizer.empty() ? Tokenizer() : Tokenizer::load(options.tokenizer);
  auto threads = static_cast<int>(options.threads);
  if (options.printIds) {
    printTokens(Corpus(options.data, tokenizer, threads), [](uint32_t id, uint64_t position) {
      return (position > 0 ? "," : "") + std::to_string(id);
    });
    std::putchar('\n');
    return;
  }
  CorpusSummary summary = writeTokenFile(options.output, options.data, tokenizer, threads);
  fmt::print(stderr, "{}: {} tokens in {} document{}\n", options.output, withCommas(summary.tokens),
             withCommas(summary.documents), summary.documents == 1 ? "" : "s");
}

void decodeCommand(const TokenizeOptions &options) {
  std::optional<Tokenizer> tokenizer = tokenizerOfFile(options.tokenFile);
  if (!tokenizer)
    throw Error(options.tokenFile + " is not a token file");
  printTokens(Corpus({{options.tokenFile}}, *tokenizer, 1),
              [&](uint32_t id, uint64_t) { return tokenizer->spellingOf(id); });
}

} // namespace nc
