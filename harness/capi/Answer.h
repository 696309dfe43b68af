// How the functions that Python calls return. Each leaves its result and returns true, or leaves a
// message and returns false, so the caller frees nothing but what it has opened.
#pragma once

#include <exception>
#include <string>

namespace nc {

/// Valid until the thread's next call. Python would lose a Ctrl-C that arrives in a callback.
struct Answer {
  const char *data;
  size_t bytes;

  void leave(const void *result, size_t size) {
    thread_local std::string kept;
    kept = std::string(static_cast<const char *>(result), size);
    *this = {kept.data(), size};
  }

  /// `work` gives a string or a vector.
  template <typename Work> bool with(const Work &work) {
    try {
      auto result = work();
      leave(result.empty() ? "" : static_cast<const void *>(result.data()),
            result.size() * sizeof result[0]);
      return true;
    } catch (const std::exception &error) {
      leave(error.what(), std::string_view(error.what()).size());
      return false;
    }
  }
};

} // namespace nc
