#include "driver/commands/OpenCheckpoint.h"

#include "driver/Loader.h"
#include "harness/commands/OpenModel.h"
#include "harness/data/Text.h"
#include "harness/train/Checkpoint.h"
#include "runtime/Restore.h"
#include "runtime/format/ArtifactFile.h"

namespace nc {

static_assert(PageTokens == CachePageTokens);

void askForOneRow(ModelRequest &request) {
  for (const Setting &setting : request.settings)
    if (setting.key.ends_with("batch_size"))
      throw UsageError(setting.key + " is for training, and has no effect here");
  request.settings.push_back({"batch_size", "1"});
  request.settings.push_back({"micro_batch_size", "1"});
  request.entries = {"forward"};
}

static LoadedModel compile(const InferOptions &options, const std::string &folder,
                           std::vector<int64_t> rows, int64_t sequences) {
  ModelRequest request = options.request;
  askForOneRow(request);
  if (targetOf(options.compile).exports())
    throw UsageError("--target stablehlo only exports a model; decode with cpu, cuda or reference");
  if (options.profile && targetOf(options.compile).interprets())
    throw UsageError("--profile needs --target cpu or cuda");
  CompileOptions compile = withRequest(options.compile, request);
  if (!options.uncached) {
    compile.decoding.rows = std::move(rows);
    compile.decoding.sequences = sequences;
  }
  return loadModel(modelOfCheckpoint(folder), compile, Source::Omit);
}

/// An edit may leave weights out on purpose, or by mistake.
static void warnOfUnreadMatrices(const Artifact &artifact, const std::string &path) {
  MappedFile file(path);
  for (const auto &[name, stored] : parseSafetensors(file.bytes(), path)) {
    auto reads = [&](const Entry &entry) { return findTensor(entry.arguments, name).has_value(); };
    if (stored.shape.size() == 2 && stored.dtype.find('F') != std::string::npos &&
        llvm::none_of(artifact.entries, reads)) {
      llvm::errs() << "ncc: warning: " << path
                   << " has matrices that the model does not read, such as '" << printable(name)
                   << "'\n";
      return;
    }
  }
}

OpenCheckpoint::OpenCheckpoint(const InferOptions &options, std::vector<int64_t> rows,
                               int64_t sequences)
    : folder(openCheckpointAsInput(options.request.model)),
      tokenizer(options.tokenizer.empty() ? tokenizerOfCheckpoint(folder, options.fallbackTokenizer)
                                          : loadTokenizerFor(folder, options.tokenizer)) {
  int64_t mostRows = std::ranges::max(rows);
  loaded = compile(options, folder, std::move(rows), sequences);
  Session &tensors = opened.emplace(
      loaded.artifact,
      createExecutor(loaded, {.threads = options.request.threads, .profile = options.profile}));
  std::string weights = folder + "/model.safetensors";
  auto load = [&](const Entry &entry) {
    loadAllTensors(tensors, std::array{&entry}, Role::Parameter, weights);
  };
  const Entry *forward = findEntry(loaded.artifact, "forward");
  if (forward && options.compile.decoding.int8)
    throw Error("--int8 needs a model that can decode with a cache");
  if (forward && !options.uncached)
    llvm::errs() << "ncc: warning: without a cache, each token runs all of forward\n";
  created = createDecoder(loaded.artifact, tensors, mostRows, options.compile.decoding.context);
  created->load(load);
  created->dropUnpacked();
  if (modelOfCheckpoint(folder).ends_with(".json")) {
    auto entries = llvm::map_to_vector(loaded.artifact.entries, [](auto &entry) { return &entry; });
    refuseUnusedLayers(matchTensors(llvm::ArrayRef(entries), Role::Parameter, weights), weights);
  }
  warnOfUnreadMatrices(loaded.artifact, weights);
}

std::vector<int64_t> doublingUpTo(int64_t most) {
  std::vector<int64_t> rows;
  for (int64_t count = 1; count < most; count *= 2)
    rows.push_back(count);
  rows.push_back(most);
  return rows;
}

} // namespace nc
