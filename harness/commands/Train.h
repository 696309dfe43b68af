// `train`: checks the command line against the files, and starts or resumes the loop.
#pragma once

#include "harness/commands/Commands.h"
#include "harness/commands/TrainingData.h"
#include "harness/train/Trainer.h"

namespace nc {

struct TrainOptions {
  ModelRequest request;
  CpuOptions cpu;
  DataOptions data;
  std::string tokenizer;
  std::optional<int64_t> seed;
  std::string folder;
  std::string initFrom;
  bool resume = false;
  bool overwrite = false;
  std::optional<double> epochs;
  Schedule schedule;
  std::optional<int64_t> sampleTokens;
  std::optional<std::string> prompt;
};

void trainCommand(const ModelLoader &loader, TrainOptions options);

} // namespace nc
