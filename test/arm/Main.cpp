// The runtime for Arm, with just enough around it to run under qemu-user:
//   run-arm MODEL.ncx ENTRY REPEATS INPUTS OUTPUTS
#include "runtime/Session.h"
#include "runtime/format/ArtifactFile.h"
#include "runtime/format/Safetensors.h"

#include <cstdio>

int main(int count, char **arguments) try {
  using namespace nc;
  if (count != 6)
    return 2;
  Artifact artifact = readArtifact(arguments[1]);
  const Entry &entry = getEntry(artifact, arguments[2]);
  Session session(artifact, createCpuExecutor(artifact, {.threads = 2, .poisonArena = true}));
  loadArguments(session, entry, arguments[4]);
  for (int step = std::stoi(arguments[3]); step > 0; --step)
    session.run(entry);
  NamedViews results;
  for (size_t i = 0; i < entry.results.size(); ++i)
    results.emplace_back(entry.results[i].name, session.result(entry, i));
  OutputFile output(arguments[5]);
  writeSafetensors(output, results);
  output.commit();
  return 0;
} catch (const std::exception &error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
