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

/// Prints what `show` gives for each of the first `count` ids and its position.
template <typename Show> void printTokens(const Corpus &corpus, uint64_t count, const Show &show) {
  std::vector<uint32_t> ids;
  for (uint64_t start = 0; start < count && !std::ferror(stdout); start += ids.size()) {
    ids.resize(std::min<uint64_t>(count - start, 1 << 16));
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
    Corpus corpus(options.data, tokenizer, threads);
    // The end of text only parts the documents here, so that one text has just the tokenizer's ids.
    bool endsWithText = !corpus.document(corpus.documentCount() - 1).isChat;
    uint64_t count = corpus.size() - (endsWithText ? tokenizer.endOfDocument().size() : 0);
    printTokens(corpus, count, [](uint32_t id, uint64_t position) {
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
  Corpus corpus({{options.tokenFile}}, *tokenizer, 1);
  printTokens(corpus, corpus.size(), [&](uint32_t id, uint64_t position) {
    return tokenizer->spellingOf(id, position == 0);
  });
}

} // namespace nc
