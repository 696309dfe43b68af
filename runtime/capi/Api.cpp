// The C API, over a Session. No exception leaves this file.
#include "runtime/capi/ncc.h"

#include "runtime/Machine.h"
#include "runtime/Restore.h"
#include "runtime/capi/BindingExecutor.h"
#include "runtime/cuda/Device.h"
#include "runtime/cuda/PrimaryContext.h"
#include "runtime/format/ArtifactFile.h"
#include "runtime/format/CheckpointFiles.h"
#include "runtime/support/Error.h"

#include <algorithm>
#include <bit>
#include <deque>
#include <filesystem>

using namespace nc;

struct ncc_error {
  std::string message;
};

struct ncc_model {
  Artifact artifact;
  std::optional<Session> session;
  /// The session owns it.
  BindingExecutor *executor = nullptr;
  int device = 0;
  std::vector<ncc_entry> entries;
  std::deque<std::vector<ncc_tensor>> tensors;
};

namespace {

static_assert(NCC_F32 == int(ElementType::F32) && NCC_I32 == int(ElementType::I32) &&
              NCC_BOOL == int(ElementType::Bool));
static_assert(NCC_INPUT == int(Role::Input) && NCC_PARAMETER == int(Role::Parameter) &&
              NCC_STATE == int(Role::State) && NCC_HYPERPARAMETER == int(Role::Hyperparameter));
static_assert(NCC_MATCH_SHAPES == int(Match::Shapes) && NCC_MATCH_CONFIG == int(Match::Config) &&
              NCC_MATCH_OPS == int(Match::Ops));

/// Reporting this must need no memory.
const ncc_error OutOfMemory{"out of memory"};

template <typename Body> ncc_error *guard(Body body) noexcept {
  try {
    try {
      body();
      return nullptr;
    } catch (const std::bad_alloc &) {
      throw;
    } catch (const std::exception &error) {
      return new ncc_error{error.what()};
    }
  } catch (const std::bad_alloc &) {
    return const_cast<ncc_error *>(&OutOfMemory);
  }
}

template <typename T> T *required(T *pointer, const char *what) {
  if (!pointer)
    throw Error(std::string(what) + " is NULL");
  return pointer;
}

ncc_tensor describeTensor(const TensorInfo &info, Role role) {
  if (info.type == ElementType::BF16)
    throw Error("'" + info.name + "' is bf16, which an entry cannot take or give");
  return {info.name.c_str(), ncc_type(info.type), ncc_role(role),
          info.shape.size(), info.shape.data(),   byteCount(info)};
}

void describeEntries(ncc_model &model) {
  auto keyOf = [](const TensorInfo &info) { return std::tuple(info.name, info.type, info.shape); };
  std::map<decltype(keyOf(TensorInfo())), Role> kept;
  for (const Entry &entry : model.artifact.entries)
    for (const TensorInfo &info : entry.arguments)
      if (info.role == Role::Parameter || info.role == Role::State)
        kept.emplace(keyOf(info), info.role);

  for (const Entry &entry : model.artifact.entries) {
    std::vector<ncc_tensor> &tensors = model.tensors.emplace_back();
    for (const TensorInfo &info : entry.arguments)
      tensors.push_back(describeTensor(info, info.role));
    for (const TensorInfo &info : entry.results) {
      auto named = kept.find(keyOf(info));
      bool isTaken = std::ranges::count(entry.arguments, keyOf(info), keyOf) > 0;
      bool sets = named != kept.end() && (info.replaces || !isTaken);
      tensors.push_back(describeTensor(info, sets ? named->second : Role::Input));
    }
    model.entries.push_back({entry.name.c_str(), entry.arguments.size(), tensors.data(),
                             entry.results.size(), tensors.data() + entry.arguments.size()});
  }
}

template <typename Read> ncc_error *openWith(int threads, ncc_model **opened, Read read) {
  return guard([&] {
    *required(opened, "model") = nullptr;
    if (threads < 0 || threads > MaxThreads)
      throw Error("threads must be from 0 to " + std::to_string(MaxThreads));
    auto model = std::make_unique<ncc_model>();
    model->artifact = read();
    auto executor = std::make_unique<BindingExecutor>(model->artifact, CpuOptions{threads});
    model->executor = executor.get();
    model->session.emplace(model->artifact, std::move(executor));
    if (isForGpu(model->artifact))
      model->device = cuda::Device::first().handle;
    describeEntries(*model);
    *opened = model.release();
  });
}

const Entry &entryOf(ncc_model *model, const char *name) {
  return getEntry(required(model, "model")->artifact, required(name, "entry"));
}

enum class Side : uint8_t { Argument, Result };

/// An argument or a result, as a caller names it.
struct Port {
  Port(ncc_model *model, const char *entryName, Side side, const char *name)
      : entry(entryOf(model, entryName)), session(*model->session), executor(*model->executor) {
    bool isResult = side == Side::Result;
    const char *kind = isResult ? "result" : "argument";
    const std::vector<TensorInfo> &tensors = isResult ? entry.results : entry.arguments;
    std::optional<size_t> index = findTensor(tensors, required(name, kind));
    if (!index)
      throw Error(entry.name + " has no " + kind + " '" + name + "'");
    info = &tensors[*index];
    number = *index + (isResult ? entry.arguments.size() : 0);
  }

  void checkSize(size_t bytes) const {
    if (bytes != byteCount(*info))
      throw Error("'" + info->name + "' is " + describe(info->type, info->shape) + ", which is " +
                  std::to_string(byteCount(*info)) + " bytes, not " + std::to_string(bytes));
  }

  void bind(void *data, size_t bytes, bool onDevice = false) const {
    if (data)
      checkSize(bytes);
    if (reinterpret_cast<uintptr_t>(data) % elementBytes(info->type) != 0)
      throw Error("the memory for '" + info->name + "' is not aligned to its elements");
    if (onDevice && data) {
      session.borrow(entry, number, executor.bindOnDevice(entry, number, data, bytes));
      return;
    }
    session.borrow(entry, number, data);
    executor.bind(entry, number, data);
  }

  void *address() const {
    if (!session.hasValue(entry, number))
      throw Error("'" + info->name + "' has no value yet");
    size_t arguments = entry.arguments.size();
    TensorView view = number < arguments ? session.argument(entry, number)
                                         : session.result(entry, number - arguments);
    return const_cast<char *>(view.bytes.data());
  }

  const Entry &entry;
  Session &session;
  BindingExecutor &executor;
  const TensorInfo *info;
  size_t number;
};

void restore(ncc_model &model, const std::string &path, Match match) {
  // Setting a tensor prepares its entry, so the one with the fewest arguments serves.
  std::vector<const Entry *> entries;
  bool hasState = false;
  for (const Entry &entry : model.artifact.entries) {
    entries.push_back(&entry);
    hasState |= std::ranges::count(entry.arguments, Role::State, &TensorInfo::role) > 0;
  }
  std::ranges::sort(entries, {}, [](const Entry *entry) { return entry->arguments.size(); });

  std::string checkpoint =
      openCheckpoint(path, hasState ? CheckpointUse::Optimizer : CheckpointUse::Model);
  checkArchitecture(checkpoint, readModelText(checkpoint),
                    {model.artifact.config, model.artifact.source}, match);
  std::string weights = checkpoint + "/model.safetensors";
  TensorMatch parameters = matchTensors(entries, Role::Parameter, weights);
  if (!parameters.missing.empty())
    throw Error(parameters.problem);
  if (match != Match::Shapes)
    refuseUnusedLayers(parameters, weights);
  if (std::string state = checkpoint + "/optimizer.safetensors";
      hasState && std::filesystem::exists(state))
    loadAllTensors(*model.session, entries, Role::State, state);
  loadMatchingTensors(*model.session, entries, Role::Parameter, weights);
}

} // namespace

const char *ncc_version() { return NC_VERSION; }

const char *ncc_error_message(const ncc_error *error) {
  return error ? error->message.c_str() : "";
}

void ncc_error_free(ncc_error *error) {
  if (error != &OutOfMemory)
    delete error;
}

ncc_error *ncc_open(const char *path, int threads, ncc_model **model) {
  return openWith(threads, model, [&] { return readArtifact(required(path, "path")); });
}

ncc_error *ncc_open_memory(const void *data, size_t bytes, int threads, ncc_model **model) {
  return openWith(threads, model, [&] {
    return parseArtifact({static_cast<const char *>(required(data, "data")), bytes}, "the data");
  });
}

void ncc_close(ncc_model *model) { delete model; }

const char *ncc_target(const ncc_model *model) {
  return model ? model->artifact.target.c_str() : "";
}

const char *ncc_config(const ncc_model *model) {
  return model ? model->artifact.config.c_str() : "";
}

const char *ncc_source(const ncc_model *model) {
  return model ? model->artifact.source.c_str() : "";
}

size_t ncc_entry_count(const ncc_model *model) { return model ? model->entries.size() : 0; }

const ncc_entry *ncc_entry_at(const ncc_model *model, size_t index) {
  return index < ncc_entry_count(model) ? &model->entries[index] : nullptr;
}

ncc_error *ncc_set(ncc_model *model, const char *entry, const char *argument, const void *data,
                   size_t bytes) {
  return guard([&] {
    Port port(model, entry, Side::Argument, argument);
    port.checkSize(bytes);
    std::string_view value(static_cast<const char *>(required(data, "data")), bytes);
    port.session.set(port.entry, port.number, {port.info->type, port.info->shape, value});
  });
}

ncc_error *ncc_load(ncc_model *model, const char *entry, const char *path) {
  return guard([&] {
    const Entry &found = entryOf(model, entry);
    verifyCheckpointFile(required(path, "path"));
    if (loadArguments(*model->session, found, path).empty())
      throw Error(std::string(path) + " holds no argument of " + found.name);
  });
}

ncc_error *ncc_restore(ncc_model *model, const char *checkpoint, ncc_match match) {
  return guard([&] {
    if (match != NCC_MATCH_SHAPES && match != NCC_MATCH_CONFIG && match != NCC_MATCH_OPS)
      throw Error("match is not an ncc_match");
    restore(*required(model, "model"), required(checkpoint, "checkpoint"), Match(match));
  });
}

ncc_error *ncc_verify_checkpoint(const char *checkpoint, int optimizer) {
  return guard([&] {
    openCheckpoint(required(checkpoint, "checkpoint"),
                   optimizer ? CheckpointUse::Optimizer : CheckpointUse::Model);
  });
}

ncc_error *ncc_bind_argument(ncc_model *model, const char *entry, const char *argument, void *data,
                             size_t bytes) {
  return guard([&] { Port(model, entry, Side::Argument, argument).bind(data, bytes); });
}

ncc_error *ncc_bind_result(ncc_model *model, const char *entry, const char *result, void *data,
                           size_t bytes) {
  return guard([&] { Port(model, entry, Side::Result, result).bind(data, bytes); });
}

ncc_error *ncc_bind_device_argument(ncc_model *model, const char *entry, const char *argument,
                                    void *data, size_t bytes) {
  return guard([&] { Port(model, entry, Side::Argument, argument).bind(data, bytes, true); });
}

ncc_error *ncc_bind_device_result(ncc_model *model, const char *entry, const char *result,
                                  void *data, size_t bytes) {
  return guard([&] { Port(model, entry, Side::Result, result).bind(data, bytes, true); });
}

ncc_error *ncc_device(ncc_model *model, int *device, void **stream) {
  return guard([&] {
    *required(stream, "stream") = required(model, "model")->executor->gpu().queue();
    *required(device, "device") = model->device;
  });
}

ncc_error *ncc_device_allocate(ncc_model *model, size_t bytes, void **data) {
  return guard([&] {
    required(model, "model")->executor->gpu();
    required(data, "data");
    cuda::withPrimaryContext(model->device, [&] {
      cuda::Address address = 0;
      cuda::Driver::get().memAlloc(&address, std::max<size_t>(bytes, 1));
      *data = std::bit_cast<void *>(address);
    });
  });
}

ncc_error *ncc_device_free(ncc_model *model, void *data) {
  return guard([&] {
    required(model, "model")->executor->gpu();
    cuda::withPrimaryContext(
        model->device, [&] { cuda::Driver::get().memFree(reinterpret_cast<cuda::Address>(data)); });
  });
}

ncc_error *ncc_run(ncc_model *model, const char *entry) {
  return guard([&] {
    const Entry &found = entryOf(model, entry);
    for (size_t i = 0; i < found.arguments.size(); ++i)
      if (found.arguments[i].role == Role::Parameter && !model->session->hasValue(found, i))
        throw Error(found.name + " needs the parameter '" + found.arguments[i].name +
                    "', which has no value yet; run init, or restore a checkpoint, first");
    model->session->run(found);
  });
}

void ncc_rest(ncc_model *model) {
  if (model)
    model->executor->rest();
}

ncc_error *ncc_argument(ncc_model *model, const char *entry, const char *argument, void **data) {
  return guard(
      [&] { *required(data, "data") = Port(model, entry, Side::Argument, argument).address(); });
}

ncc_error *ncc_result(ncc_model *model, const char *entry, const char *result, void **data) {
  return guard(
      [&] { *required(data, "data") = Port(model, entry, Side::Result, result).address(); });
}
