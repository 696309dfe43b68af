#include "runtime/support/Inputs.h"

#include "runtime/support/Error.h"
#include "runtime/support/Files.h"

#include <filesystem>
#include <mutex>
#include <set>

namespace nc {
namespace {

namespace fs = std::filesystem;

/// Paths and not inodes, since a later file may be given the inode of one that is removed.
struct Registry {
  std::mutex mutex;
  std::set<std::string> paths;
};

Registry &registry() {
  static Registry inputs;
  return inputs;
}

template <typename Predicate> std::string findInput(Predicate holds) {
  std::scoped_lock lock(registry().mutex);
  for (const std::string &input : registry().paths)
    if (holds(input))
      return input;
  return "";
}

/// A device or a pipe loses nothing by being written, so it equals no file.
bool isSameFile(const std::string &a, const std::string &b) {
  std::error_code ignored;
  return fs::is_regular_file(a, ignored) && fs::equivalent(a, b, ignored);
}

fs::path resolved(const fs::path &path) {
  std::error_code ignored;
  return fs::weakly_canonical(fs::absolute(path, ignored), ignored);
}

bool liesWithin(fs::path path, const std::string &folder) {
  std::error_code ignored;
  for (; path.has_relative_path(); path = path.parent_path())
    if (fs::equivalent(path, folder, ignored))
      return true;
  return false;
}

} // namespace

void protectInput(const std::string &path) {
  std::scoped_lock lock(registry().mutex);
  registry().paths.insert(path);
}

void refuseToOverwriteInput(const std::string &path) {
  if (std::error_code ignored; !fs::exists(path, ignored))
    return;
  std::string input = findInput([&](const std::string &each) { return isSameFile(path, each); });
  if (!input.empty())
    throw Error("writing " + path + " would overwrite the input " + input +
                "; name another output");
}

std::string findInputWithin(const std::string &path) {
  return findInput([&](const fs::path &input) {
    // A link is lost with its own folder, and with the folder of its target.
    return liesWithin(resolved(input), path) ||
           liesWithin(resolved(input.parent_path()) / input.filename(), path);
  });
}

void checkOutputs(std::vector<std::string> paths) {
  std::erase(paths, "");
  std::error_code ignored;
  for (auto path = paths.begin(); path != paths.end(); ++path) {
    // Opening a pipe twice would end its reader early.
    if (fs::is_other(*path, ignored))
      continue;
    for (auto earlier = paths.begin(); earlier != path; ++earlier)
      if (isSameFile(*path, *earlier) || resolved(*path) == resolved(*earlier))
        throw UsageError("two outputs go to " + *path);
    if (*path != "-")
      OutputFile trial(*path);
  }
}

} // namespace nc
