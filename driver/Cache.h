// The compile cache on disk.
//
// An entry is a .ncx named by the hash of its key. Entries appear by renaming and carry a checksum,
// so any number of processes share a folder with no lock. A cache that cannot be read or written
// only costs time: nothing here throws.
#pragma once

#include "runtime/format/Artifact.h"

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringRef.h"

#include <filesystem>

namespace nc {

class Cache {
public:
  /// Whether the file's name is that of an entry: an artifact, or the text that a frontend wrote.
  static bool isEntry(llvm::StringRef path);

  Cache(std::filesystem::path folder, uint64_t maxBytes)
      : folder(std::move(folder)), maxBytes(maxBytes) {}

  /// By NCC_CACHE_DIR, XDG_CACHE_HOME or HOME, and NCC_CACHE_MB. Nothing if no folder is known.
  static std::optional<Cache> fromEnvironment();

  const std::filesystem::path &path() const { return folder; }

  /// The name of the entry for these parts and this build of the compiler.
  static std::string key(llvm::ArrayRef<llvm::StringRef> parts);

  std::optional<Artifact> find(const std::string &key) const;
  /// What the compile warned of, from a file beside the entry.
  std::string warningsOf(const std::string &key) const;
  /// Then removes the entries that were used longest ago, until the rest fit.
  void store(llvm::ArrayRef<std::string> keys, const Artifact &artifact,
             const std::string &warnings = "") const;

private:
  void evict() const;

  std::filesystem::path folder;
  uint64_t maxBytes;
};

} // namespace nc
