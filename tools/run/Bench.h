// `bench`: the time and memory of one entry on random data.
#pragma once

#include "tools/run/Commands.h"

namespace nc {

struct BenchOptions {
  ModelRequest request;
  std::string entry = "train_step";
  int64_t steps = 10;
  bool json = false;
  bool profile = false;
  std::string trace;
};

void benchCommand(const ModelLoader &loader, BenchOptions options);

} // namespace nc
