// `ncc MODEL` and `ncc trace`: what they write, and where.
#pragma once

#include "driver/CompileOptions.h"

namespace nc {

/// "-" stands for standard output.
struct CompileOutputs {
  /// By default, the model's name with another extension.
  std::string path;
  /// The kind of text to write instead of a .ncx.
  std::string emit;
  std::string report;
  std::string html;
};

void runCompile(const std::string &model, const CompileOptions &options, CompileOutputs outputs);
void runTrace(const std::string &model, const CompileOptions &options, const std::string &output);

} // namespace nc
