// Whether a checkpoint's weights are meant for a model, and loading them into it.
#pragma once

#include "runtime/Session.h"

namespace nc {

/// How closely a model must match the one that a checkpoint holds. Each asks more than the last.
enum class Match : uint8_t {
  Shapes, ///< For a model file, whose author answers for its ops.
  Config, ///< No architecture key differs. For a compiled model, which may hold edits.
  Ops     ///< `forward` has the same ops too. For a preset or a config.
};

/// A model's config as a JSON object, and the text of its module. Either may be unknown, and empty.
struct ModelText {
  std::string config;
  std::string source;
};

ModelText readModelText(const std::string &checkpoint);

/// Whether a key of the built-in families says how a model is trained, and not what it computes.
bool isTrainingKey(std::string_view key);

/// Such as "n_heads=4, but this model has 2", for the first architecture key that differs.
std::optional<std::string> findOtherArchitecture(const ModelText &saved, const ModelText &model);

/// Throws unless `model` matches `saved`, which is that of `checkpoint`.
void checkArchitecture(const std::string &checkpoint, const ModelText &saved,
                       const ModelText &model, Match match);

/// Whether two texts are one module, but for comments, spaces, `nc.config` and `nc.default`.
bool isSameModule(std::string_view a, std::string_view b);

/// How the tensors of a safetensors file pair off with a model's, by name and shape.
struct TensorMatch {
  std::vector<std::string> matched;
  /// The model's, which the file lacks or holds in another shape.
  std::vector<std::string> missing;
  /// The file's, whose names the model lacks.
  std::vector<std::string> unused;
  /// Why the first of `missing` is.
  std::string problem;
};

using Entries = std::span<const Entry *const>;

/// Pairs the file's tensors with the entries' arguments of one role.
TensorMatch matchTensors(Entries entries, Role role, const std::string &path);
/// Throws if the file has layers that the model lacks, which shapes alone do not show.
void refuseUnusedLayers(const TensorMatch &match, const std::string &path);
/// Sets the arguments that `matchTensors` pairs, and no others.
void loadMatchingTensors(Session &session, Entries entries, Role role, const std::string &path);
/// The same, but sets nothing and throws if any is missing.
void loadAllTensors(Session &session, Entries entries, Role role, const std::string &path);

} // namespace nc
