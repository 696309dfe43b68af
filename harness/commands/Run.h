// `run`: one entry on tensors from files.
#pragma once

#include "harness/commands/Commands.h"

namespace nc {

struct RunOptions {
  ModelRequest request;
  CpuOptions cpu;
  std::string entry;
  std::vector<std::string> inputs;
  std::string output;
  int64_t repeat = 1;
};

void runCommand(const ModelLoader &loader, RunOptions options);

} // namespace nc
