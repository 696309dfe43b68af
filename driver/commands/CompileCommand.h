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

/// An empty target stands for the dump's own, if `model` is one, and otherwise for the default.
void runCompile(const std::string &model, CompileOptions options, CompileOutputs outputs);
void runTrace(const std::string &model, const CompileOptions &options, const std::string &output);

} // namespace nc
