#include "tools/run/TrainingData.h"

#include "harness/Text.h"
#include "runtime/Error.h"

#include <CLI/CLI.hpp>
#include <fmt/core.h>

namespace nc {
namespace {

/// Without --val, a twentieth of the data is held out, but no more than this.
constexpr uint64_t MaxHeldOut = 1 << 20;

void checkVocabulary(const DataRequest &request, uint64_t largestId) {
  std::optional<int64_t> vocabulary = request.trainStep.vocabulary();
  if (vocabulary && static_cast<int64_t>(largestId) >= *vocabulary)
    throw Error(fmt::format("the data has token id {}, but the model's vocabulary is {}; this "
                            "tokenizer needs --set vocab_size={}",
                            largestId, *vocabulary, request.tokenizer.size()));
}

/// Refuses what can be refused before the wait for the tokenizer.
Corpus load(const DataOptions &options, const std::vector<std::string> &paths,
            const DataRequest &request) {
  if (request.tokenizer.hasSpecials())
    checkVocabulary(request, request.tokenizer.idOf(Special::Bos));
  else if (options.pack)
    throw Error("--pack needs a BOS token, which byte tokens lack; give a --tokenizer");
  Corpus corpus({paths, options.files.separator}, request.tokenizer, request.threads);
  checkVocabulary(request, corpus.summary().largestId);
  return corpus;
}

/// The tokens to train on and those to validate on, which may be none.
std::pair<TokenRange, TokenRange> divide(const Corpus &data, const std::optional<Corpus> &given,
                                         int64_t length, bool canValidate) {
  if (given) {
    if (given->size() < 2 || given->summary().uncounted == given->size())
      throw Error("--val is too short: it has no token to predict");
    return {{&data, 0, data.size()}, {&*given, 0, given->size()}};
  }
  uint64_t held = std::min(data.size() / 20, MaxHeldOut);
  if (!canValidate || held < 2 || data.size() - held <= static_cast<uint64_t>(length))
    held = 0;
  return {{&data, 0, data.size() - held}, {&data, data.size() - held, data.size()}};
}

void compare(const DataState &old, const DataState &fresh, const std::string &checkpoint) {
  auto require = [&](bool holds, const std::string &how) {
    if (!holds)
      throw Error(checkpoint + " was trained " + how +
                  "; resume as it was, or start a new run with --init-from");
  };
  require(old.checksum == fresh.checksum, "on other data, or with another --separator");
  require(old.tokens == fresh.tokens, old.tokens > fresh.tokens ? "with --val" : "without --val");
  require(old.packed == fresh.packed, old.packed ? "with --pack" : "without --pack");
}

} // namespace

std::vector<std::string> DataOptions::paths() const {
  std::vector<std::string> all = files.paths;
  all.insert(all.end(), validation.begin(), validation.end());
  return all;
}

std::optional<Tokenizer> DataOptions::tokenizer() const {
  for (const std::string &path : files.paths)
    if (std::optional<Tokenizer> found = tokenizerOfFile(path))
      return found;
  return std::nullopt;
}

void addTextFiles(CLI::App &command, TextFiles &files, const char *help) {
  command.add_option("--data", files.paths, help)->required()->type_name("FILE");
  command.add_option("--separator", files.separator, "In plain text, a line that ends a document")
      ->type_name("LINE");
}

void addDataOptions(CLI::App &command, DataOptions &options) {
  addTextFiles(command, options.files, "Text, JSON Lines or token files");
  command.add_option("--val", options.validation, "To validate on; by default the data's tail")
      ->type_name("FILE");
  command.add_flag("--pack", options.pack, "Fill rows with whole documents, not random windows");
}

TrainingData::TrainingData(const DataOptions &options, const DataRequest &request)
    : data(load(options, options.files.paths, request)),
      tokensPerStep(request.trainStep.rows() * request.trainStep.length()) {
  if (!options.validation.empty())
    given.emplace(load(options, options.validation, request));
  TokenRange training;
  std::tie(training, held) = divide(data, given, request.trainStep.length(), request.loss);
  // A window would cut a chat off from its question, so chats are always packed.
  start = {.checksum = data.summary().checksum,
           .tokens = training.size(),
           .packed = request.tokenizer.hasSpecials() && (options.pack || data.summary().uncounted)};
  if (request.resumed) {
    compare(*request.resumed, start, request.checkpoint);
    start.position = request.resumed->position;
  }
  BatchOptions shape{request.trainStep.rows(), request.trainStep.length(), request.seed};
  if (start.packed)
    shape.bos = request.tokenizer.idOf(Special::Bos);
  loader.emplace(training, shape, start.position);
}

int64_t TrainingData::stepsForEpochs(double epochs) const {
  double steps = std::ceil(epochs * static_cast<double>(start.tokens) / tokensPerStep);
  return static_cast<int64_t>(std::clamp(steps, 1.0, 1e18));
}

void TrainingData::announce() const {
  fmt::print(stderr, "data: {} tokens to train on, {} {}\n", withCommas(start.tokens),
             withCommas(held.size()),
             given ? "to validate on" : "held out from its end to validate on");
}

} // namespace nc
