#include "harness/commands/TrainingData.h"

#include "harness/data/Text.h"
#include "runtime/support/Error.h"

#include <CLI/CLI.hpp>
#include <fmt/core.h>

namespace nc {
namespace {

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
  for (uint32_t id : request.tokenizer.prefix())
    checkVocabulary(request, id);
  if (request.tokenizer.kind() == Tokenizer::Kind::Bytes && (options.pack || options.crop))
    throw Error(fmt::format("--{} needs a BOS token, which byte tokens lack; give a --tokenizer",
                            options.pack ? "pack" : "crop"));
  Corpus corpus({paths, options.files.separator}, request.tokenizer, request.threads);
  checkVocabulary(request, corpus.summary().largestId);
  return corpus;
}

RowMode modeFor(const DataOptions &options, const DataRequest &request, const Corpus &data) {
  if (options.crop && data.hasChats())
    throw Error("--crop would cut chats off from their answers; leave it out");
  if (options.crop)
    return RowMode::Cropped;
  // A window would cut a chat off from its question, and an epoch of them misses a third of a text.
  return options.pack || data.hasChats() || request.byEpochs ? RowMode::Packed : RowMode::Windows;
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
  command.add_option("--val", options.validation, "To validate on; by default the last documents")
      ->type_name("FILE");
  command.add_flag("--crop", options.crop, "Pack as nanochat does, which drops what does not fit")
      ->excludes(command.add_flag("--pack", options.pack,
                                  "Fill rows with documents, each token once in an epoch"));
}

TrainingData::TrainingData(const DataOptions &options, const DataRequest &request)
    : data(load(options, options.files.paths, request)) {
  int64_t length = request.trainStep.length();
  start = {.checksum = data.summary().checksum,
           .contents = data.contents(),
           .split = Split::atEnd(data),
           .mode = modeFor(options, request, data),
           .length = length};
  if (!options.validation.empty())
    start.validation = given.emplace(load(options, options.validation, request)).contents();
  else if (request.loss)
    start.split = holdOut(data, request.tokenizer, length);
  if (request.resumed)
    resume(options, request);

  loader.emplace(data, start.split,
                 BatchOptions{request.trainStep.rows(), length, request.seed, start.mode},
                 start.position);
  start.tokens = loader->tokens();
  if (!request.loss)
    return;
  validationLength = request.loss->length();
  held = ValidationRows(given ? *given : data, given ? Split() : start.split, validationLength);
  if (given && held.size() == 0)
    throw Error(given->hasChats()
                    ? held.leftOut().explain("no target of --val counts", validationLength)
                    : "--val is too short: it has no token to predict");
}

/// A run keeps its way of making rows, and what it has held out.
void TrainingData::resume(const DataOptions &options, const DataRequest &request) {
  const DataState &old = *request.resumed;
  auto require = [&](bool holds, const std::string &how) {
    if (!holds)
      throw Error(request.checkpoint + " was trained " + how +
                  "; resume as it was, or start a new run with --init-from");
  };
  require(old.contents ? old.contents == start.contents
                       : old.checksum == start.checksum && old.tokens <= data.size(),
          "on other data: a file has changed, or the files or --separator differ");
  require(!given || old.split == Split::atEnd(data), "without --val");
  require(given || !old.validation, "with --val");
  if (old.validation && old.validation != start.validation)
    fmt::print(stderr, "warning: the data of --val has changed since {}\n", request.checkpoint);
  start.split = old.split;
  start.position = old.position;

  if (old.mode == RowMode::Cropped && data.hasChats()) {
    fmt::print(stderr,
               "note: {} was trained on chats that were cut; an epoch of whole ones "
               "starts here\n",
               request.checkpoint);
    start.position.cropped = {};
    return;
  }
  require(!options.pack || old.mode != RowMode::Windows, "without --pack");
  require(!options.crop || old.mode == RowMode::Cropped, "without --crop");
  require(old.mode != RowMode::Packed || old.length == start.length,
          fmt::format("on rows of {}", old.length));
  start.mode = old.mode;
}

int64_t TrainingData::stepsForEpochs(double epochs) const {
  return static_cast<int64_t>(std::clamp(loader->batchesForEpochs(epochs), 1.0, 1e18));
}

void TrainingData::announce() const {
  fmt::print(stderr, "data: {} tokens to train on, {} {}\n", withCommas(start.tokens),
             withCommas(held.tokens()),
             given ? "to validate on" : "held out from its end to validate on");
  if (start.mode == RowMode::Packed)
    fmt::print(stderr, "data: an epoch of packed documents is {}\n",
               countOf(loader->batchesPerEpoch(), "step"));
  if (start.mode == RowMode::Cropped)
    fmt::print(stderr, "data: cropping drops about {:.0f}% of the tokens\n",
               100 * (1 - loader->keptShare()));
  LeftOutChats missing;
  for (size_t i = 0; i < data.documentCount(); ++i)
    if (Document document = data.document(i); document.isChat)
      missing.admit(document, start.length);
  for (const std::string &line : missing.describe(start.length))
    fmt::print(stderr, "warning: leaving out {}\n", line);
  if (given)
    for (const std::string &line : held.leftOut().describe(validationLength))
      fmt::print(stderr, "warning: --val: leaving out {}\n", line);
}

} // namespace nc
