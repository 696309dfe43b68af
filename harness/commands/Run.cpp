#include "harness/commands/Run.h"

#include "harness/commands/OpenModel.h"
#include "runtime/NanFinder.h"
#include "runtime/format/ArtifactFile.h"
#include "runtime/format/Safetensors.h"
#include "runtime/support/Inputs.h"

#include <filesystem>

namespace nc {

void runCommand(const ModelLoader &loader, RunOptions options) {
  // Bad files are refused before the wait for the compiler. A pipe can be read only once.
  std::error_code ignored;
  for (const std::string &path : options.inputs)
    if (!std::filesystem::is_fifo(path, ignored))
      parseSafetensors(MappedFile(path).bytes(), path);
  checkOutputs({options.output});

  options.request.entries = {options.entry};
  OpenModel model(loader, options.request, options.cpu);
  const Entry &entry = getEntry(model.artifact(), options.entry);
  Session &session = model.session();
  for (const std::string &path : options.inputs)
    loadArguments(session, entry, path);
  model.applyHyperparameters(entry);

  for (int64_t step = 1; step <= options.repeat; ++step) {
    try {
      session.run(entry);
    } catch (const NonFiniteError &error) {
      throw Error("step " + std::to_string(step) + ": " + error.what());
    }
  }

  NamedViews results;
  for (size_t i = 0; i < entry.results.size(); ++i)
    results.emplace_back(entry.results[i].name, session.result(entry, i));
  OutputFile output(options.output);
  writeSafetensors(output, results);
  output.commit();
}

} // namespace nc
