// The data of `train`: its flags, what is held out, and whether it fits a run that is resumed.
#pragma once

#include "harness/data/DataState.h"
#include "harness/train/LanguageModel.h"

namespace CLI { // NOLINT(readability-identifier-naming)
class App;
} // namespace CLI

namespace nc {

struct DataOptions {
  TextFiles files;
  std::vector<std::string> validation;
  bool pack = false;
  bool crop = false;

  /// Every file that will be read.
  std::vector<std::string> paths() const;
  /// The tokenizer of the first token file, if there is one.
  std::optional<Tokenizer> tokenizer() const;
};

/// Adds --data, which is required, and --separator.
void addTextFiles(CLI::App &command, TextFiles &files, const char *help);
/// Adds those, --val, --pack and --crop.
void addDataOptions(CLI::App &command, DataOptions &options);

/// What the data is loaded for.
struct DataRequest {
  const Tokenizer &tokenizer;
  const TokenEntry &trainStep;
  /// Null if the model cannot validate. Nothing is held out then.
  const TokenEntry *loss = nullptr;
  uint64_t seed = 0;
  int threads = 1;
  /// Whether the run's length is given in passes over the data.
  bool byEpochs = false;
  /// If a run is resumed, the state to go on from, and the checkpoint that holds it.
  const DataState *resumed = nullptr;
  std::string checkpoint;
};

class TrainingData {
public:
  /// Throws if the data does not fit the model, or would not give a resumed run its batches.
  TrainingData(const DataOptions &options, const DataRequest &request);

  const Corpus &corpus() const { return data; }
  /// Before the first batch.
  const DataState &state() const { return start; }
  BatchLoader &batches() { return *loader; }
  /// It may be empty.
  const ValidationRows &validation() const { return held; }

  /// The steps that pass over the data this often, counted from step 0. At least 1.
  int64_t stepsForEpochs(double epochs) const;
  /// Says on standard error how much data there is, and what of it is left out.
  void announce() const;

private:
  void resume(const DataOptions &options, const DataRequest &request);

  Corpus data;
  std::optional<Corpus> given;
  ValidationRows held;
  int64_t validationLength = 0;
  DataState start;
  std::optional<BatchLoader> loader;
};

} // namespace nc
