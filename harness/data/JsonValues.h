// A sequence of JSON values as Python's json.dumps writes them, on one line each or on several.
#pragma once

#include "harness/data/TextInput.h"
#include "runtime/support/Error.h"

#include <nlohmann/json_fwd.hpp>

namespace nc {

/// The text was read, but is not JSON.
class InvalidJson : public Error {
public:
  using Error::Error;
};

/// NaN reads as null, a number past the range of doubles as a huge one, and half of a surrogate
/// pair as U+FFFD.
class JsonValues {
public:
  explicit JsonValues(TextInput &input) : input(input) {}

  /// Moves past the value that was parsed last. False if there is no other.
  bool next();
  /// The value that comes next, which stays in the input until `next` is called.
  nlohmann::json parse();
  /// Where it starts, as FILE:LINE.
  std::string place() const { return input.path + ":" + std::to_string(line); }

private:
  // These copy from `length` on, in standard JSON, and move it along.
  /// False if the string does not end on its line.
  bool copyString(std::string &json);
  void copyWord(std::string &json);
  /// The input from `length` on, with room for a surrogate pair.
  std::string_view ahead() { return input.peek(length + 12).substr(length); }

  TextInput &input;
  size_t length = 0;
  uint64_t line = 1;
};

} // namespace nc
