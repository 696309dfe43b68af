// `bench`: the time and memory of one entry on random data.
#pragma once

#include "harness/commands/Commands.h"
#include "runtime/Profile.h"
#include "runtime/Session.h"

#include <cstdio>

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

/// Sets the parameters, and the inputs that have no default, to the same values in every call.
void setRandomArguments(Session &session, const Entry &entry);

/// As a table, with a line for each kernel.
void printProfile(const std::vector<Profile::Row> &rows, const Rates &peak, std::FILE *to);

} // namespace nc
