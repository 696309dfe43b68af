#include "runtime/Session.h"

#include "runtime/Machine.h"
#include "runtime/format/ArtifactFile.h"
#include "runtime/format/Safetensors.h"
#include "runtime/support/Error.h"
#include "runtime/support/Pages.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <deque>
#include <set>

namespace nc {
namespace {

struct Slot {
  uint64_t bytes = 0;
  char *data = nullptr;
  bool filled = false;
  /// What `data` and `filled` were before the memory was borrowed.
  std::optional<std::pair<char *, bool>> own;
};

struct Binding {
  /// One for each port.
  std::vector<Slot *> slots;
  std::vector<void *> ports;
  bool prepared = false;
};

void checkRange(const TensorInfo &info, const char *data, uint64_t bytes) {
  if (!info.range)
    return;
  auto [low, high] = *info.range;
  for (uint64_t i = 0; i < bytes / sizeof(int32_t); ++i) {
    int32_t value = 0;
    std::memcpy(&value, data + i * sizeof value, sizeof value);
    if (value < low || value >= high)
      throw Error(
          "element " + std::to_string(i) + " of '" + info.name + "' is " + std::to_string(value) +
          ", but must be " +
          (value < low ? "at least " + std::to_string(low) : "below " + std::to_string(high)));
  }
}

void fillSlot(Slot &slot, const TensorInfo &info, double value) {
  if (info.type == ElementType::I32 &&
      (value != std::trunc(value) || value < INT32_MIN || value > INT32_MAX))
    throw Error("'" + info.name + "' must be a whole number that fits in 32 bits");
  // Fresh pages are zero already, and stay out of memory until a kernel touches them.
  if (slot.filled || value != 0 || std::signbit(value))
    for (uint64_t i = 0; i < slot.bytes / elementBytes(info.type); ++i)
      storeElement(info.type, slot.data, i, value);
  slot.filled = true;
}

/// Gives an argument that was never set its default, if it has one.
bool complete(Slot &slot, const TensorInfo &info) {
  if (!slot.filled && (info.defaultValue || info.role == Role::State))
    fillSlot(slot, info, info.defaultValue.value_or(0));
  return slot.filled;
}

HostTensor convert(const StoredTensor &stored, const TensorInfo &info) {
  try {
    return stored.convertTo(info.type);
  } catch (const Error &error) {
    throw Error("tensor '" + info.name + "': " + error.what());
  }
}

} // namespace

struct Session::State {
  std::unique_ptr<Executor> executor;
  std::deque<Slot> slots;
  std::map<const Entry *, Binding> bindings;
  std::vector<Pages> memory;

  void prepare(std::span<const Entry *const> entries);
  Binding &bind(const Entry &entry) {
    const Entry *entries[] = {&entry};
    prepare(entries);
    return bindings.at(&entry);
  }
};

Session::Session(const Artifact &artifact, std::unique_ptr<Executor> executor)
    : state(std::make_unique<State>()) {
  state->executor = std::move(executor);
  auto newSlot = [&](const TensorInfo &info) {
    return &state->slots.emplace_back(Slot{byteCount(info)});
  };
  auto keyOf = [](const TensorInfo &info) {
    return info.name + " " + describe(info.type, info.shape);
  };

  std::map<std::string, Slot *> shared;
  std::set<const Slot *> kept;
  for (const Entry &entry : artifact.entries) {
    std::set<std::string_view> names;
    for (const TensorInfo &argument : entry.arguments) {
      if (!names.insert(argument.name).second)
        throw Error("entry '" + entry.name + "' has two arguments named '" + argument.name + "'");
      Slot *&slot = shared[keyOf(argument)];
      if (!slot)
        slot = newSlot(argument);
      if (argument.role == Role::Parameter || argument.role == Role::State)
        kept.insert(slot);
      state->bindings[&entry].slots.push_back(slot);
    }
  }
  for (const Entry &entry : artifact.entries) {
    std::vector<Slot *> &slots = state->bindings[&entry].slots;
    std::set<const Slot *> bound(slots.begin(), slots.end());
    for (const TensorInfo &result : entry.results) {
      Slot *named = shared[keyOf(result)];
      if (result.replaces)
        slots.push_back(slots.at(*result.replaces));
      else if (kept.contains(named) && bound.insert(named).second)
        slots.push_back(named);
      else
        slots.push_back(newSlot(result));
    }
  }
}

Session::~Session() = default;

void Session::prepare(std::span<const Entry *const> entries) { state->prepare(entries); }

void Session::State::prepare(std::span<const Entry *const> entries) {
  auto isPrepared = [&](const Entry *entry) { return bindings.at(entry).prepared; };
  if (std::ranges::all_of(entries, isPrepared))
    return;

  std::vector<Slot *> fresh;
  std::set<const Slot *> seen;
  uint64_t tensorBytes = 0;
  uint64_t workingBytes = 0;
  const Entry *largest = entries.front();
  for (const Entry *entry : entries) {
    for (Slot *slot : bindings.at(entry).slots) {
      if (slot->data || !seen.insert(slot).second)
        continue;
      fresh.push_back(slot);
      tensorBytes = std::min(tensorBytes + staggered(slot->bytes), uint64_t{1} << 62);
    }
    if (uint64_t bytes = executor->bytesToPrepare(*entry); bytes > workingBytes) {
      workingBytes = bytes;
      largest = entry;
    }
  }
  if (uint64_t available = availableMemory(); tensorBytes + workingBytes > available)
    throw Error("not enough memory: " + largest->name + " needs " + formatBytes(tensorBytes) +
                " for its arguments and results and " + formatBytes(workingBytes) +
                " to work in, but " + formatBytes(available) +
                " are available; try a smaller micro_batch_size, batch_size or model");

  char *next = memory.emplace_back(tensorBytes).data();
  for (Slot *slot : fresh) {
    slot->data = next;
    next += staggered(slot->bytes);
  }
  for (const Entry *entry : entries) {
    Binding &binding = bindings.at(entry);
    if (binding.prepared)
      continue;
    executor->prepare(*entry);
    binding.ports.resize(binding.slots.size());
    binding.prepared = true;
  }
}

void Session::set(const Entry &entry, size_t argument, const TensorView &value) {
  const TensorInfo &info = entry.arguments.at(argument);
  if (value.type != info.type || value.shape != info.shape || value.bytes.size() != byteCount(info))
    throw Error("'" + info.name + "' is " + describe(value.type, value.shape) + ", but " +
                entry.name + " takes " + describe(info.type, info.shape));
  checkRange(info, value.bytes.data(), value.bytes.size());
  Slot &slot = *state->bind(entry).slots[argument];
  std::ranges::copy(value.bytes, slot.data);
  if (info.type == ElementType::Bool)
    std::replace_if(slot.data, slot.data + slot.bytes, [](char byte) { return byte != 0; }, 1);
  slot.filled = true;
  state->executor->changed(slot.data);
}

void Session::fill(const Entry &entry, size_t argument, double value) {
  Slot &slot = *state->bind(entry).slots.at(argument);
  fillSlot(slot, entry.arguments.at(argument), value);
  state->executor->changed(slot.data);
}

void Session::borrow(const Entry &entry, size_t port, void *memory) {
  Slot &slot = *state->bind(entry).slots.at(port);
  if (slot.own)
    std::tie(slot.data, slot.filled) = *std::exchange(slot.own, std::nullopt);
  if (!memory)
    return;
  slot.own = {slot.data, slot.filled};
  slot.data = static_cast<char *>(memory);
  slot.filled = true;
}

bool Session::hasValue(const Entry &entry, size_t port) {
  Slot &slot = *state->bind(entry).slots.at(port);
  return port < entry.arguments.size() ? complete(slot, entry.arguments[port]) : slot.filled;
}

void Session::run(const Entry &entry) {
  Binding &binding = state->bind(entry);
  const TensorInfo *missing = nullptr;
  int others = 0;
  for (size_t i = 0; i < entry.arguments.size(); ++i) {
    Slot &slot = *binding.slots[i];
    if (entry.arguments[i].range)
      state->executor->fetch(slot.data);
    if (complete(slot, entry.arguments[i]))
      checkRange(entry.arguments[i], slot.data, slot.bytes);
    else if (missing)
      ++others;
    else
      missing = &entry.arguments[i];
  }
  if (missing)
    throw Error(entry.name + " needs the " +
                (missing->role == Role::Parameter ? "parameter '" : "argument '") + missing->name +
                "', " + describe(missing->type, missing->shape) + ", which is missing" +
                (others ? ", as are " + std::to_string(others) + " more" : ""));
  for (size_t i = 0; i < binding.slots.size(); ++i)
    binding.ports[i] = binding.slots[i]->data;
  state->executor->run(entry, binding.ports);
  for (Slot *slot : binding.slots)
    slot->filled = true;
}

void Session::wait() { state->executor->wait(); }

TensorView Session::argument(const Entry &entry, size_t index) {
  const TensorInfo &info = entry.arguments.at(index);
  Slot &slot = *state->bind(entry).slots[index];
  complete(slot, info);
  state->executor->fetch(slot.data);
  return {info.type, info.shape, {slot.data, slot.bytes}};
}

TensorView Session::result(const Entry &entry, size_t index) {
  const TensorInfo &info = entry.results.at(index);
  const Slot &slot = *state->bind(entry).slots[entry.arguments.size() + index];
  state->executor->fetch(slot.data);
  return {info.type, info.shape, {slot.data, slot.bytes}};
}

std::optional<size_t> findTensor(std::span<const TensorInfo> tensors, std::string_view name) {
  auto tensor = std::ranges::find(tensors, name, &TensorInfo::name);
  if (tensor == tensors.end())
    return std::nullopt;
  return tensor - tensors.begin();
}

std::vector<size_t> loadArguments(Session &session, const Entry &entry, const std::string &path) {
  const Entry *entries[] = {&entry};
  session.prepare(entries);
  MappedFile file(path);
  std::map<std::string, StoredTensor> tensors = parseSafetensors(file.bytes(), path);
  std::vector<size_t> loaded;
  for (size_t i = 0; i < entry.arguments.size(); ++i) {
    const TensorInfo &info = entry.arguments[i];
    auto found = tensors.find(info.name);
    if (found == tensors.end())
      continue;
    StoredTensor &stored = found->second;
    // Many writers cannot store a tensor of rank 0.
    if (info.shape.empty() && stored.shape == std::vector<int64_t>{1})
      stored.shape.clear();
    try {
      if (stored.elementType() == info.type)
        session.set(entry, i, {info.type, stored.shape, stored.bytes});
      else
        session.set(entry, i, convert(stored, info).view());
    } catch (const Error &error) {
      throw Error(path + ": " + error.what());
    }
    file.release();
    loaded.push_back(i);
  }
  return loaded;
}

NamedTensors runEntry(const Artifact &artifact, std::string_view name, const NamedTensors &inputs,
                      const CpuOptions &options) {
  const Entry &entry = getEntry(artifact, name);
  Session session(artifact, createExecutor(artifact, options));
  for (size_t i = 0; i < entry.arguments.size(); ++i)
    if (auto input = inputs.find(entry.arguments[i].name); input != inputs.end())
      session.set(entry, i, input->second.view());
  session.run(entry);
  NamedTensors results;
  for (size_t i = 0; i < entry.results.size(); ++i)
    results[entry.results[i].name] = HostTensor(session.result(entry, i));
  return results;
}

} // namespace nc
