// The tensors of a model in use, and runs of its entries on them.
#pragma once

#include "runtime/Executor.h"
#include "runtime/format/HostTensor.h"

namespace nc {

/// Arguments of one name, type and shape are one tensor in all entries. A result that is named and
/// shaped like another entry's parameter or state sets it, which is how `init` works.
class Session {
public:
  /// The artifact must outlive the session.
  Session(const Artifact &artifact, std::unique_ptr<Executor> executor);
  ~Session();

  /// Allocates what these entries need, or throws at once if memory is short. The other methods
  /// do it on first use.
  void prepare(std::span<const Entry *const> entries);

  /// Copies the value in. Throws if its type or shape is wrong, or an element is out of range.
  void set(const Entry &entry, size_t argument, const TensorView &value);
  /// Gives every element this value.
  void fill(const Entry &entry, size_t argument, double value);

  /// Uses the caller's memory for an argument, or for a result counted after the arguments. Null
  /// brings the session's own tensor back as it was.
  void borrow(const Entry &entry, size_t port, void *memory);
  /// Whether a port, counted in the same way, has been given a value or has a default.
  bool hasValue(const Entry &entry, size_t port);

  /// Arguments that were never set take their defaults; state without one is zero. Throws if any
  /// other is missing. Only an entry's first run allocates.
  void run(const Entry &entry);
  /// A run on a GPU may still be under way until this, or until a tensor that it writes is read.
  void wait();

  /// Both are valid until the next run.
  TensorView argument(const Entry &entry, size_t index);
  TensorView result(const Entry &entry, size_t index);

private:
  struct State;
  std::unique_ptr<State> state;
};

/// The index of the argument or result with this name.
std::optional<size_t> findTensor(std::span<const TensorInfo> tensors, std::string_view name);

/// Sets each argument for which the safetensors file has a tensor of that name, and returns which.
/// Errors name the file.
std::vector<size_t> loadArguments(Session &session, const Entry &entry, const std::string &path);

/// Runs an entry once and returns its results. Inputs that it does not take are ignored.
NamedTensors runEntry(const Artifact &artifact, std::string_view entry, const NamedTensors &inputs,
                      const CpuOptions &options = {});

} // namespace nc
