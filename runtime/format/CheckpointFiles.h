// Finds a checkpoint and checks its files. docs/training.md lists them.
#pragma once

#include "runtime/support/Error.h"

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace nc {

/// A later release wrote the checkpoint, which is not the same as damage.
class NewerCheckpoint : public Error {
public:
  using Error::Error;
};

/// The step in a name such as run/step-000300.
std::optional<int64_t> stepOf(const std::string &path);
/// Newest first.
std::vector<std::string> listCheckpoints(const std::string &folder);

/// What is read of a checkpoint, and so must be whole.
enum class CheckpointUse : uint8_t {
  Model,     ///< All but the optimizer's state. A file may have been removed.
  Optimizer, ///< That too.
  Resume     ///< Every file that was saved.
};

/// `path` if it is a checkpoint, or else the newest one in it, once `verifyCheckpoint` has passed.
std::string openCheckpoint(const std::string &path, CheckpointUse use = CheckpointUse::Model);

/// Throws if a file does not match its checksum in state.json. A folder without that has none.
void verifyCheckpoint(const std::string &checkpoint, CheckpointUse use);
/// The same for one file, if it belongs to a checkpoint.
void verifyCheckpointFile(const std::string &path);

/// Whether model.mlir differs from its checksum. Users may edit that file, so this is no error.
bool isModelEdited(const std::string &checkpoint);
/// Whether the checkpoint was saved with other bytes than these in the file `name`.
bool wasSavedOtherwise(const std::string &checkpoint, const std::string &name,
                       std::string_view bytes);

/// The path of its model.mlir, or without one, of its config.json.
std::string modelOfCheckpoint(const std::string &checkpoint);

/// Writes state.json: the version, the members of the JSON object `fields`, and the checksums.
void sealCheckpoint(const std::string &checkpoint, const std::string &fields);
/// The text of state.json, or nothing if there is none. Throws if it is damaged.
std::optional<std::string> readCheckpointState(const std::string &checkpoint);

} // namespace nc
