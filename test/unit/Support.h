// What the tests of the runtime and of the harness share.
#pragma once

#include "runtime/support/Error.h"
#include "runtime/support/Files.h"

#include <cstdlib>
#include <filesystem>
#include <gmock/gmock.h>

namespace nc {

using testing::ElementsAre;
using testing::HasSubstr;

/// The message of the nc::Error that `action` throws.
template <typename Action> std::string errorOf(const Action &action) {
  try {
    action();
  } catch (const Error &error) {
    return error.what();
  }
  return "(no error)";
}

#define EXPECT_REFUSED(statement, text) EXPECT_THAT(errorOf([&] { statement; }), HasSubstr(text))

class TemporaryFolder {
public:
  TemporaryFolder() {
    if (!mkdtemp(root.data()))
      throw Error("cannot make " + root);
  }
  ~TemporaryFolder() { std::filesystem::remove_all(root); }

  const std::string &path() const { return root; }
  std::string operator/(const std::string &name) const { return root + "/" + name; }
  /// Returns the file's path.
  std::string write(const std::string &name, std::string_view bytes) const {
    std::filesystem::create_directories(std::filesystem::path(*this / name).parent_path());
    writeFile(*this / name, bytes);
    return *this / name;
  }

private:
  std::string root = testing::TempDir() + "ncc-XXXXXX";
};

} // namespace nc
