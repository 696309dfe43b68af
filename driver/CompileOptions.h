// What a user can ask of a compile.
#pragma once

#include "passes/decode/Options.h"

#include <cstdint>
#include <string>
#include <vector>

namespace nc {

struct CompileOptions {
  /// KEY=VALUE overrides of the config.
  std::vector<std::string> settings;
  /// The entries to compile; all of them if empty.
  std::vector<std::string> entries;
  /// Also to compile, where the model has them.
  std::vector<std::string> optionalEntries;
  std::string target = "cpu";
  /// The device at hand if empty.
  std::string arch;
  /// The tile of every Hopper matmul; by default each picks its own.
  std::string matmulTile;
  /// The number of threads to divide work for; 0 for as many as this process may use.
  int64_t threads = 0;
  /// Bytes that the activations of one pass over the batch may take; 0 for the default.
  int64_t memoryBudget = 0;
  /// Which rank of a job to compile for.
  int64_t rank = 0;
  int64_t ranks = 1;
  /// The positions that a row is shortened to; 0 for all.
  int64_t length = 0;
  /// Rules to leave out; "all" stands for every one.
  std::vector<std::string> disabled;
  std::vector<std::string> ruleFiles;
  std::vector<std::string> pluginFiles;
  /// NAME or NAME{OPTIONS}; if empty, the pass that each plugin is named after.
  std::vector<std::string> pluginPasses;
  /// What `ncc tune` wrote, or empty.
  std::string schedulesFile;
  DecodeOptions decoding;

  // These show the work, and do not change its result.
  bool remarks = false;
  bool printAfterAll = false;
  std::vector<std::string> printAfter;
  std::string dumpDir;
  bool timing = false;
  bool verifyEach = false;
  bool noCache = false;
  /// Set for a compile on the side, which gives no warning of its own.
  bool quiet = false;

  bool showsPasses() const {
    return remarks || printAfterAll || !printAfter.empty() || !dumpDir.empty();
  }
};

} // namespace nc
