// The .ncx format. docs/runtime.md gives the layout.
#pragma once

#include "runtime/format/Artifact.h"
#include "runtime/support/Error.h"

#include <string_view>

namespace nc {

/// The version that is written. All earlier ones are read.
constexpr uint32_t ArtifactVersion = 3;
constexpr size_t MaxNestedLoops = 8;

/// The file is whole but of another release. Its code cannot be used, but its source can.
class ForeignArtifact : public Error {
public:
  ForeignArtifact(const std::string &message, std::string source)
      : Error(message), source(std::move(source)) {}

  std::string source;
};

std::string serializeArtifact(const Artifact &artifact);
/// Checks the version, the checksum and everything that `validateArtifact` does. Errors start with
/// `origin`.
Artifact parseArtifact(std::string_view bytes, const std::string &origin);

Artifact readArtifact(const std::string &path);
/// Replaces the file atomically.
void writeArtifact(const std::string &path, const Artifact &artifact);

/// Throws unless every index, offset and size stays within what it refers to.
void validateArtifact(const Artifact &artifact);

/// The work of one run of an entry, with each loop's trips counted.
struct Work {
  double launches = 0;
  double flops = 0;
  double bytesMoved = 0;
};
Work workOf(const Artifact &artifact, const StepList &block);

/// Null if there is none.
const Entry *findEntry(const Artifact &artifact, std::string_view name);
/// Throws, naming the entries that there are.
const Entry &getEntry(const Artifact &artifact, std::string_view name);

} // namespace nc
