// Gives `run`, `bench` and `train` something to run.
#pragma once

#include "driver/Driver.h"
#include "harness/commands/Commands.h"

namespace nc {

/// `options`, with what the command line's MODEL, --set and --threads add to them.
CompileOptions withRequest(CompileOptions options, const ModelRequest &request);

/// Reads or traces the model, and compiles nothing.
ModelOutline outlineModel(const ModelRequest &request);

/// A .ncx that fits this machine and the options is used as it is. Anything else is compiled, or
/// with the target "reference" handed to the interpreter. `text` stands in for the file.
LoadedModel loadModel(const std::string &model, const CompileOptions &options, Source source,
                      const std::optional<std::string> &text = {});

} // namespace nc
